import type { ComponentChildren, VNode } from 'preact'
import { useLayoutEffect, useRef } from 'preact/hooks'
import { useAction } from '../hooks.js'
import { useRemembered } from '../memory.js'
import { withoutFinalNewlines } from './draft.js'
import { Problem } from './notice.js'

type TextInput = { currentTarget: { value: string } }

interface FormProps {
  /** The data has the name and value of the button that was pressed. */
  onSubmit: (data: FormData) => Promise<unknown>
  label: string
  /** Turns the browser's own checks off. */
  checksItself?: boolean
  children: ComponentChildren
}

/** Takes one submission at a time, and shows a refusal with what was typed still in place. Ctrl+Enter submits. */
export function Form({ onSubmit, label, checksItself, children }: FormProps): VNode {
  const { start, isBusy, error } = useAction()
  const form = useRef<HTMLFormElement>(null)
  useLayoutEffect(() => form.current?.querySelector('.problem')?.scrollIntoView({ block: 'nearest' }), [error])
  return (
    <form
      ref={form}
      aria-label={label}
      aria-busy={isBusy}
      noValidate={checksItself}
      onSubmit={(event) => {
        event.preventDefault()
        const data = new FormData(event.currentTarget, event.submitter)
        if (!isBusy) start(() => onSubmit(data))
      }}
      onKeyDown={({ key, ctrlKey, metaKey, target, currentTarget }) => {
        if (key !== 'Enter' || !(ctrlKey || metaKey) || !(target instanceof HTMLTextAreaElement)) return
        currentTarget.querySelector<HTMLButtonElement>('button.primary')?.click()
      }}
    >
      {children}
      <Problem error={error} />
    </form>
  )
}

export function textIn(data: FormData, name: string): string {
  const entry = data.get(name)
  return typeof entry === 'string' ? withoutFinalNewlines(entry) : ''
}

/** The attributes of a control whose text is remembered under this key. */
export function useRememberedText(key: string): { value: string; onInput: (event: TextInput) => void } {
  const [value, setValue] = useRemembered(key, '')
  return { value, onInput: ({ currentTarget }) => setValue(currentTarget.value) }
}

/** What is entered is remembered for the form that `of` names. */
export function ModelField({ of, current }: { of: string; current?: string | null }): VNode {
  const placeholder = current ? `PROVIDER:ID (now: ${current})` : 'PROVIDER:ID'
  return (
    <label class="field">
      <span>
        Another model <small>optional</small>
      </span>
      <input name="model" placeholder={placeholder} {...useRememberedText(`model of ${of}`)} />
    </label>
  )
}
