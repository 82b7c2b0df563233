import type { ComponentChildren, VNode } from 'preact'
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks'
import { messageOf } from '../../../errors.js'
import type { Json } from '../../api-types.js'
import { useRemembered } from '../memory.js'
import { FieldView } from './controls.js'
import { issuesIn, valueOf, withEntry, type Draft, type Entry, type Issues } from './draft.js'
import type { Field } from './fields.js'
import { Form } from './form.js'

interface ValueFormProps {
  /** What was entered is remembered under this. */
  id: string
  label: string
  field: Field
  /** Whether required text that is empty counts as forgotten. */
  needsText?: boolean
  /** The latest refusal that came after its request had succeeded. Another `number` stands for another refusal. */
  refusal?: { number: number; message: string }
  /** `read` returns the form's value, or throws if that cannot be read. */
  onSubmit: (read: () => Json | undefined, data: FormData) => Promise<unknown>
  children: ComponentChildren
}

/** Ends a submission whose issues are already known. */
const UNREADABLE = new Error('the form cannot be read')

/** A form for a value. What is wrong with the value is shown at its fields, and the first of those gets the focus. */
export function ValueForm({ id, label, field, needsText = false, refusal, onSubmit, children }: ValueFormProps): VNode {
  const [draft, setDraft] = useRemembered<Draft>(id, new Map())
  const [issues, setIssues] = useState<Issues>(new Map())
  const fields = useRef<HTMLDivElement>(null)
  const wantsFocus = useRef(false)

  useEffect(() => refusal && setIssues(issuesIn(refusal.message, field, draft)), [refusal?.number])
  useLayoutEffect(() => {
    const marked = [...(fields.current?.querySelectorAll<HTMLElement>('[aria-invalid=true]') ?? [])]
    const wrong = marked.find((each) => !each.matches('fieldset')) ?? marked[0]
    if (!wrong || !wantsFocus.current) return
    wantsFocus.current = false
    wrong.focus({ preventScroll: true })
    // A group may be taller than the window.
    wrong.scrollIntoView({ block: wrong.matches('fieldset') ? 'start' : 'center' })
  }, [issues])

  const change = (changed: Field, entry: Entry): void => {
    wantsFocus.current = false
    setDraft(withEntry(draft, changed, entry))
    setIssues(new Map([...issues].filter(([path]) => path !== changed.path)))
  }
  const submit = async (data: FormData): Promise<void> => {
    const found: Issues = new Map()
    const read = (): Json | undefined => {
      const value = valueOf(field, draft, found, needsText)
      // A control reports a half-typed date or number as empty.
      for (const { dataset, validity, validationMessage } of fields.current?.querySelectorAll('input') ?? []) {
        if (validity.badInput) found.set(dataset.path ?? '', validationMessage)
      }
      if (found.size > 0) throw UNREADABLE
      return value
    }
    wantsFocus.current = true
    setIssues(new Map())
    try {
      await onSubmit(read, data)
    } catch (error) {
      const shown = error === UNREADABLE ? found : issuesIn(messageOf(error), field, draft)
      if (shown.size === 0) throw error
      setIssues(shown)
    }
  }
  return (
    <Form label={label} onSubmit={submit} checksItself>
      <div class="fields" ref={fields}>
        <FieldView field={field} form={{ draft, issues, change }} />
      </div>
      {children}
    </Form>
  )
}
