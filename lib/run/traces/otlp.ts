// Spans in OTLP's JSON encoding, with the GenAI attribute names.
import path from 'node:path'
import type { Charge } from '../../envelope.js'
import { sha256 } from '../../formats/digest.js'
import { version } from '../../formats/version.js'
import { providerOf } from '../../providers/index.js'
import type { RunEntry } from '../state/index.js'

const SPAN_KIND = { internal: 1, client: 3 }
const STATUS_ERROR = 2
/** Where the conventions have their own name for a provider. */
const PROVIDER_NAMES: Record<string, string> = { gemini: 'gcp.gemini' }

type Attributes = Record<string, string | number | null | undefined>

/** What a span is of. */
interface Subject {
  name: string
  kind: number
  attributes: Attributes
}

export interface Span extends Subject {
  /** What its id and its parent's are made from. No two spans of a run have the same key. */
  key: string
  parent?: string
  /** In milliseconds since 1970. */
  from: number
  to: number
  /** Set if it has failed, to a message that may be empty. */
  error?: string
}

interface StepFacts {
  id: string
  name: string
  kind: string
  status: string
  spend: Charge
  model?: unknown
  /** Set if it has failed: its error's code, if that has one. */
  failure?: { code?: string }
}

/** The body of a request to a collector. The ids follow from the run's, so every process arrives at the same trace. */
export function exportRequest(
  { id, nonce }: Pick<RunEntry, 'id' | 'nonce'>,
  spans: readonly Span[],
  resource: Attributes = {},
): object {
  const hashOf = (key: string): string => sha256(`${id} ${nonce} ${key}`)
  const traceId = hashOf('').slice(0, 32)
  const encoded = spans.map(({ key, parent, from, to, error, name, kind, attributes }) => ({
    traceId,
    spanId: hashOf(key).slice(32, 48),
    parentSpanId: parent === undefined ? undefined : hashOf(parent).slice(32, 48),
    startTimeUnixNano: nanoseconds(from),
    endTimeUnixNano: nanoseconds(to),
    status: error === undefined ? {} : { code: STATUS_ERROR, message: error },
    name,
    kind,
    attributes: keyValues(attributes),
  }))
  return {
    resourceSpans: [
      {
        resource: { attributes: keyValues({ 'service.name': 'stepbook', ...resource }) },
        scopeSpans: [{ scope: { name: 'stepbook', version: version() }, spans: encoded }],
      },
    ],
  }
}

export function describeRun(run: { id: string; flow: string; status: string; usd?: number | null }): Subject {
  const attributes = { 'stepbook.run.id': run.id, 'stepbook.run.status': run.status, 'stepbook.usd': run.usd }
  return { name: path.basename(run.flow), kind: SPAN_KIND.internal, attributes }
}

export function describeStep(step: StepFacts): Subject {
  const { name, kind, attributes } = operationOf(step)
  const own = {
    'stepbook.step.id': step.id,
    'stepbook.step.kind': step.kind,
    'stepbook.step.status': step.status,
    'error.type': step.failure && (step.failure.code ?? '_OTHER'),
  }
  return { name, kind, attributes: { ...attributes, ...own } }
}

function operationOf({ kind, name, spend, model }: StepFacts): Subject {
  const operation = (verb: string, target: string, attributes: Attributes, spanKind = SPAN_KIND.internal): Subject => ({
    name: `${verb} ${target}`.trim(),
    kind: spanKind,
    attributes: { 'gen_ai.operation.name': verb, ...attributes },
  })
  if (kind === 'agent') return operation('invoke_agent', name, { 'gen_ai.agent.name': name })
  if (kind === 'tool') return operation('execute_tool', name, { 'gen_ai.tool.name': name })
  if (kind !== 'model') return { name, kind: SPAN_KIND.internal, attributes: {} }

  const provider = typeof model === 'string' ? providerOf(model) : undefined
  const id = typeof model === 'string' ? model.slice(model.indexOf(':') + 1) : undefined
  const attributes = {
    'gen_ai.provider.name': provider && (PROVIDER_NAMES[provider] ?? provider),
    'gen_ai.request.model': id,
    'gen_ai.usage.input_tokens': spend.input_tokens - (spend.unconfirmed?.input_tokens ?? 0),
    'gen_ai.usage.output_tokens': spend.output_tokens - (spend.unconfirmed?.output_tokens ?? 0),
    'stepbook.usd': spend.usd,
    'stepbook.unconfirmed.input_tokens': spend.unconfirmed?.input_tokens,
    'stepbook.unconfirmed.output_tokens': spend.unconfirmed?.output_tokens,
    'stepbook.unconfirmed.usd': spend.unconfirmed?.usd,
  }
  return operation('chat', id ?? '', attributes, SPAN_KIND.client)
}

function keyValues(attributes: Attributes): object[] {
  return Object.entries(attributes).flatMap(([key, value]) => {
    if (value === undefined || value === null) return []
    if (typeof value === 'string') return { key, value: { stringValue: value } }
    return { key, value: key.endsWith('_tokens') ? { intValue: String(value) } : { doubleValue: value } }
  })
}

function nanoseconds(milliseconds: number): string {
  return `${Math.round(milliseconds)}000000`
}
