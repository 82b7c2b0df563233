// The control for each kind of field.
import type { ComponentChildren, VNode } from 'preact'
import { useId } from 'preact/hooks'
import { entryOf, mayBeLeftOut, type Draft, type Entry, type Issues } from './draft.js'
import { choiceName, type Field } from './fields.js'

interface FieldProps {
  field: Field
  form: { draft: Draft; issues: Issues; change: (field: Field, entry: Entry) => void }
}

const NOTES: Partial<Record<Field['kind'], string>> = { json: 'JSON', lines: 'one per line', 'date-time': 'local time' }
const INPUT_TYPES = { number: 'number', date: 'date', 'date-time': 'datetime-local' } as const

export function FieldView({ field, form }: FieldProps): VNode {
  const id = useId()
  const { path, kind, label, description, isNullable } = field
  const entry = entryOf(field, form.draft)
  const issue = form.issues.get(path)
  const aria = { 'aria-invalid': issue !== undefined, 'aria-describedby': `${id}-notes` }
  const notes = (
    <div id={`${id}-notes`} class="notes">
      {issue !== undefined && <p role="alert">{issue}</p>}
      {description && <small>{description}</small>}
    </div>
  )
  const title = (
    <>
      {label} {NOTES[kind] && <small>{NOTES[kind]}</small>} {mayBeLeftOut(field) && <small>optional</small>}
    </>
  )

  if (kind === 'group') {
    const mayBeOff = mayBeLeftOut(field) || isNullable
    const turn = (isOn: boolean): void => form.change(field, { ...entry, isOff: !isOn })
    return (
      <fieldset class={path === '' && !mayBeOff ? 'fields' : 'fields group'} tabIndex={-1} {...aria}>
        {mayBeOff ? (
          <legend>
            <Checkbox isChecked={!entry.isOff} onChange={turn}>
              {title}
            </Checkbox>
          </legend>
        ) : (
          path !== '' && <legend>{title}</legend>
        )}
        {notes}
        {!entry.isOff && field.fields.map((inner) => <FieldView key={inner.path} field={inner} form={form} />)}
      </fieldset>
    )
  }
  const onText = (text: string): void => form.change(field, { text, isOff: false })
  return (
    <div class="field">
      <span class="heading">
        <label id={`${id}-label`} for={id}>
          {title}
        </label>
        {isNullable && (
          <Checkbox isChecked={entry.isOff} onChange={(isOff) => form.change(field, { ...entry, isOff })}>
            None
          </Checkbox>
        )}
      </span>
      <Control field={field} text={entry.isOff ? '' : entry.text} onText={onText} attributes={{ id, ...aria }} />
      {notes}
    </div>
  )
}

interface ControlProps {
  field: Field
  text: string
  onText: (text: string) => void
  attributes: { id: string }
}

function Control({ field, text, onText, attributes }: ControlProps): VNode {
  const { path, kind, choices, bounds } = field
  const common = {
    ...attributes,
    value: text,
    onInput: ({ currentTarget }: { currentTarget: { value: string } }) => onText(currentTarget.value),
  }
  switch (kind) {
    case 'number':
    case 'date':
    case 'date-time':
      return <input {...common} {...(kind === 'number' && bounds)} type={INPUT_TYPES[kind]} data-path={path} />
    case 'choice':
      return (
        <select {...common}>
          {(field.initial === undefined || mayBeLeftOut(field)) && <option value="">Choose…</option>}
          {choices.map((choice) => (
            <option value={JSON.stringify(choice)}>{choiceName(choice)}</option>
          ))}
        </select>
      )
    case 'choices':
      return <Choices field={field} text={text} onText={onText} attributes={attributes} />
    default:
      return <textarea {...common} class={kind} rows={kind === 'text' ? 1 : 2} spellcheck={kind === 'text'} />
  }
}

function Choices({ field: { choices }, text, onText, attributes }: ControlProps): VNode {
  const chosen = text === '' ? [] : (JSON.parse(text) as unknown[])
  const toggle = (toggled: unknown, isOn: boolean): void => {
    const next = choices.filter((choice) => (choice === toggled ? isOn : chosen.includes(choice)))
    onText(next.length > 0 ? JSON.stringify(next) : '')
  }
  return (
    <div class="choices" role="group" aria-labelledby={`${attributes.id}-label`} tabIndex={-1} {...attributes}>
      {choices.map((choice) => (
        <Checkbox isChecked={chosen.includes(choice)} onChange={(isOn) => toggle(choice, isOn)}>
          {choiceName(choice)}
        </Checkbox>
      ))}
    </div>
  )
}

interface CheckboxProps {
  isChecked: boolean
  onChange: (isChecked: boolean) => void
  children: ComponentChildren
}

function Checkbox({ isChecked, onChange, children }: CheckboxProps): VNode {
  return (
    <label class="checkbox">
      <input type="checkbox" checked={isChecked} onChange={({ currentTarget }) => onChange(currentTarget.checked)} />
      {children}
    </label>
  )
}
