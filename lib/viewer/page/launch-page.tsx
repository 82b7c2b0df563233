import type { VNode } from 'preact'
import { useLayoutEffect, useRef } from 'preact/hooks'
import type { FlowForm, Json } from '../api-types.js'
import { get, post } from './api.js'
import { useTitle } from './hooks.js'
import { useLastLoaded } from './memory.js'
import { fieldOf } from './parts/fields.js'
import { ModelField, textIn } from './parts/form.js'
import { gaugesOf } from './parts/gauges.js'
import { Empty, Problem } from './parts/notice.js'
import { TopBar } from './parts/top-bar.js'
import { ValueForm } from './parts/value-form.js'
import { go, linkWith, runLink } from './route.js'
import { flowName, modelName } from './labels.js'

const NOTHING_SPENT = { rounds: 0, tool_calls: 0, input_tokens: 0, output_tokens: 0, usd: 0, seconds: 0, steps: 0 }

export function LaunchPage({ name }: { name: string | null }): VNode {
  const { value, error } = useLastLoaded('flows', () => get<{ folder: string | null; flows: string[] }>('/api/flows'))
  const chosen = name ?? (value?.flows.length === 1 ? value.flows[0] : undefined)
  useTitle('Launch a flow')
  return (
    <>
      <TopBar />
      <main class="sheet">
        <h1>
          Launch a flow <small>{value?.folder}</small>
        </h1>
        <Problem error={error} />
        {value?.flows.length === 0 && <NoFlows folder={value.folder} />}
        {value && value.flows.length > 0 && (
          <div class="launch">
            <FlowChooser {...value} chosen={chosen} />
            <section class="card">
              {chosen === undefined ? (
                <Empty title="Choose a flow">
                  <p>Its form is made from the schema that it exports as “input”.</p>
                </Empty>
              ) : (
                <LaunchForm key={chosen} name={chosen} />
              )}
            </section>
          </div>
        )}
      </main>
    </>
  )
}

/** A list beside the form, or on a narrow screen a menu above it. */
function FlowChooser({ folder, flows, chosen }: { folder: string | null; flows: string[]; chosen?: string }): VNode {
  const list = useRef<HTMLElement>(null)
  useLayoutEffect(
    () => list.current?.querySelector('[aria-current=true]')?.scrollIntoView({ block: 'nearest' }),
    [chosen],
  )
  return (
    <>
      <nav class="card" aria-label="Flows" ref={list}>
        {flows.map((flow) => (
          <a key={flow} href={linkWith('launch', { flow })} aria-current={flow === chosen}>
            <b>{flowName(`${folder}/${flow}`)}</b> <small>{flow}</small>
          </a>
        ))}
      </nav>
      <select
        aria-label="Flow"
        value={chosen ?? ''}
        onChange={({ currentTarget }) => go(linkWith('launch', { flow: currentTarget.value }))}
      >
        {chosen === undefined && <option value="">Choose…</option>}
        {flows.map((flow) => (
          <option key={flow} value={flow}>
            {flowName(`${folder}/${flow}`)} ({flow})
          </option>
        ))}
      </select>
    </>
  )
}

function NoFlows({ folder }: { folder: string | null }): VNode {
  return folder === null ? (
    <Empty title="Launching is off">
      <p>The page launches only flows in a folder that you name. Start the server again with one:</p>
      <pre>stepbook serve --flows flows</pre>
    </Empty>
  ) : (
    <Empty title="No flows here">
      <p>A flow is listed by its envelope.json, and there is none under {folder}. This writes a first one:</p>
      <pre>stepbook init {folder}/starter</pre>
    </Empty>
  )
}

function LaunchForm({ name }: { name: string }): VNode {
  const { value: form, error } = useLastLoaded(`form of ${name}`, () => get<FlowForm>('/api/flow', { name }))
  if (error !== undefined) return <Problem error={error} />
  if (!form) return <p class="hint">Loading the flow…</p>

  const field = fieldOf(form.schema, 'Input', form.schema !== undefined)
  const caps = gaugesOf(NOTHING_SPENT, form.caps).flatMap(({ label, limit }) => (limit ? `${label} ${limit}` : []))
  const submit = async (read: () => Json | undefined, data: FormData): Promise<void> => {
    const model = textIn(data, 'model').trim() || undefined
    go(runLink((await post('/api/runs', { flow: name, input: read(), model })).id))
  }
  return (
    <ValueForm id={`input of ${name}`} label="Launch" field={field} needsText onSubmit={submit}>
      <ModelField of={name} current={form.model && modelName(form.model)} />
      <p class="hint">Its envelope caps it at: {caps.join(' · ')}</p>
      <div class="buttons">
        <button class="primary">Launch</button>
      </div>
    </ValueForm>
  )
}
