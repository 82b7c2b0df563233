import type { ComponentChildren, VNode } from 'preact'
import { messageOf } from '../../../errors.js'
import { inPageTerms } from '../wording.js'

interface Titled {
  title: ComponentChildren
  children?: ComponentChildren
}

export function Notice({ tone, title, children }: Titled & { tone: string }): VNode {
  return (
    <section class={`notice ${tone}`}>
      <h2>{title}</h2>
      {children}
    </section>
  )
}

/** Why something was refused or could not be loaded, if it was. */
export function Problem({ error }: { error: unknown }): VNode | null {
  return error === undefined ? null : (
    <p class="problem" role="alert">
      {sentence(inPageTerms(messageOf(error)))}
    </p>
  )
}

export function Empty({ title, children }: Titled): VNode {
  return (
    <div class="empty">
      <h2>{title}</h2>
      {children}
    </div>
  )
}

export function Failure({ title, error, children }: Titled & { error: unknown }): VNode {
  return (
    <Empty title={title}>
      <Problem error={error} />
      {children}
    </Empty>
  )
}

/** Messages are written to follow "error: ". Those that begin with a path or a key stay as they are. */
export function sentence(message: string): string {
  return message.replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase())
}
