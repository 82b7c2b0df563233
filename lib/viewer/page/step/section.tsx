import type { ComponentChildren, VNode } from 'preact'

export function Section({
  title,
  isCollapsed,
  children,
}: {
  title: string
  isCollapsed?: boolean
  children: ComponentChildren
}): VNode {
  return (
    <details class="part" open={!isCollapsed}>
      <summary>{title}</summary>
      {children}
    </details>
  )
}
