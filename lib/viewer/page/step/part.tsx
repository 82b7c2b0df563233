import type { ComponentChildren, VNode } from 'preact'

export function Part({
  title,
  isShut,
  children,
}: {
  title: string
  isShut?: boolean
  children: ComponentChildren
}): VNode {
  return (
    <details class="part" open={!isShut}>
      <summary>{title}</summary>
      {children}
    </details>
  )
}
