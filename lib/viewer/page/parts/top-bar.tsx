import type { ComponentChildren, VNode } from 'preact'
import { useContext } from 'preact/hooks'
import { SourceContext } from '../source.js'

export function TopBar({ children }: { children?: ComponentChildren }): VNode {
  const { isLive } = useContext(SourceContext)
  return (
    <header class="top-bar">
      <a class="brand" href="#/" aria-label={isLive ? 'Stepbook: all runs' : 'Stepbook'}>
        <svg viewBox="0 0 16 16" aria-hidden="true">
          <path d="M1 15v-4.5h4.7V6h4.6V1.5H15V15z" />
        </svg>
        <span>Stepbook</span>
      </a>
      {children}
    </header>
  )
}
