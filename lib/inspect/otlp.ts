import path from 'node:path'
import { codeOf } from '../errors.js'
import { sha256 } from '../formats/digest.js'
import { version } from '../formats/version.js'
import { providerOf } from '../providers/index.js'
import type { LoadedRun } from '../run/index.js'
import { treeOf, type StepNode } from './tree.js'

const SPAN_KIND = { internal: 1, client: 3 }
const STATUS_ERROR = 2
/** Where the conventions have their own name for a provider. */
const PROVIDER_NAMES: Record<string, string> = { gemini: 'gcp.gemini' }

type Attributes = Record<string, string | number | null | undefined>

/** A run as an OTLP/JSON trace, with the GenAI attribute names. It holds no prompts, inputs or outputs. */
export function toOtlp(run: LoadedRun): object {
  const { header, records, history, settings, status } = run
  const idOf = (step: string): string => sha256(`${header.id} ${header.nonce} ${step}`)
  const lastAt = records.at(-1)?.at ?? header.at
  const span = (
    step: string,
    parent: string | undefined,
    from: string,
    to: string,
    error: string | undefined,
  ): object => ({
    traceId: idOf('').slice(0, 32),
    spanId: idOf(step).slice(32, 48),
    parentSpanId: parent === undefined ? undefined : idOf(parent).slice(32, 48),
    startTimeUnixNano: nanoseconds(from),
    endTimeUnixNano: nanoseconds(to),
    status: error === undefined ? {} : { code: STATUS_ERROR, message: error },
  })

  const spansOf = (node: StepNode, parent: string): object[] => {
    const result = history.get(node.id)?.result
    const { name, kind, attributes } = describe(node, result?.model)
    const own = { 'stepbook.step.id': node.id, 'stepbook.step.kind': node.kind, 'stepbook.step.status': node.status }
    const errorType = node.error === undefined ? undefined : (codeOf(run.read(result?.error)) ?? '_OTHER')
    return [
      {
        ...span(node.id, parent, node.started_at, result?.at ?? lastAt, node.error),
        name,
        kind,
        attributes: listOf({ ...attributes, ...own, 'error.type': errorType }),
      },
      ...node.children.flatMap((child) => spansOf(child, node.id)),
    ]
  }

  const root = {
    ...span(
      '',
      undefined,
      records[1] && records[1].at < header.at ? records[1].at : header.at,
      lastAt,
      status === 'failed' || status === 'aborted' ? history.end?.reason : undefined,
    ),
    name: path.basename(settings.flow),
    kind: SPAN_KIND.internal,
    attributes: listOf({
      'stepbook.run.id': header.id,
      'stepbook.run.status': status,
      'stepbook.usd': history.spend.usd,
    }),
  }
  const spans = [root, ...treeOf(run).flatMap((node) => spansOf(node, ''))]
  const resource = { attributes: listOf({ 'service.name': 'stepbook' }) }
  return { resourceSpans: [{ resource, scopeSpans: [{ scope: { name: 'stepbook', version: version() }, spans }] }] }
}

function describe(
  { kind, name, spend }: StepNode,
  model: unknown,
): { name: string; kind: number; attributes: Attributes } {
  const operation = (
    verb: string,
    subject: string,
    attributes: Attributes,
    spanKind = SPAN_KIND.internal,
  ): ReturnType<typeof describe> => ({
    name: `${verb} ${subject}`.trim(),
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

function listOf(attributes: Attributes): object[] {
  return Object.entries(attributes).flatMap(([key, value]) => {
    if (value === undefined || value === null) return []
    if (typeof value === 'string') return { key, value: { stringValue: value } }
    return { key, value: key.endsWith('_tokens') ? { intValue: String(value) } : { doubleValue: value } }
  })
}

function nanoseconds(at: string): string {
  return `${Date.parse(at)}000000`
}
