import type { ComponentChildren, VNode } from 'preact'
import { useAction } from '../hooks.js'
import { choiceName, type Field } from './fields.js'
import { Problem } from './notice.js'

interface FormProps {
  /** The data has the name and value of the button that was pressed. */
  onSubmit: (data: FormData) => Promise<unknown>
  label: string
  children: ComponentChildren
}

/** Takes one submission at a time, and shows a refusal with what was typed still in place. Ctrl+Enter submits. */
export function Form({ onSubmit, label, children }: FormProps): VNode {
  const { start, isBusy, error } = useAction()
  return (
    <form
      aria-label={label}
      aria-busy={isBusy}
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

export function Fields({ field }: { field: Field }): VNode {
  if (field.kind !== 'group') {
    return (
      <label class="field">
        <span>
          {field.label} {field.kind === 'json' && <small>JSON</small>} {!field.isRequired && <small>optional</small>}
        </span>
        <Control field={field} />
        {field.description && <small>{field.description}</small>}
      </label>
    )
  }
  return (
    <>
      {field.fields.map((inner) =>
        inner.kind === 'group' ? (
          <fieldset key={inner.name} class="group">
            <legend>{inner.label}</legend>
            <Fields field={inner} />
          </fieldset>
        ) : (
          <Fields key={inner.name} field={inner} />
        ),
      )}
    </>
  )
}

function Control({ field: { name, kind, isRequired, initial, choices, bounds } }: { field: Field }): VNode {
  const common = { name, required: isRequired }
  const json = initial === undefined ? '' : JSON.stringify(initial)
  if (kind === 'number') return <input type="number" {...common} {...bounds} defaultValue={json} />
  if (kind === 'text')
    return <textarea {...common} rows={1} defaultValue={typeof initial === 'string' ? initial : ''} />
  if (kind === 'json') return <textarea {...common} class="mono" rows={2} spellcheck={false} defaultValue={json} />
  return (
    <select {...common}>
      <option value="">{initial === undefined ? 'Choose…' : `${choiceName(initial)} (default)`}</option>
      {choices.map((choice) => (
        <option value={JSON.stringify(choice)}>{choiceName(choice)}</option>
      ))}
    </select>
  )
}

export function ModelField({ current }: { current?: string | null }): VNode {
  return (
    <label class="field">
      <span>
        Another model <small>optional</small>
      </span>
      <input name="model" placeholder={current ? `PROVIDER:ID (now: ${current})` : 'PROVIDER:ID'} />
    </label>
  )
}
