import { z } from 'zod'
import { messageOf } from '../../errors.js'
import { isObject } from '../../formats/json.js'
import { ModelError, noWebSearch, type ModelRequest, type Part, type Reply, type Usage } from '../model.js'
import { toolNames } from '../names.js'
import {
  endingOf,
  fromWire,
  inputFrom,
  lenient,
  maybeNumber,
  maybeText,
  normalizeUsage,
  unknownContent,
  type Draft,
  type Warning,
} from '../protocols/index.js'
import { failureOf, httpFailure, modelError, type ErrorSource } from '../transport/index.js'
import { callOptionsOf, type Target } from './prompt.js'

const StreamPart = z.object({
  type: z.string(),
  id: maybeText,
  delta: maybeText,
  toolCallId: maybeText,
  toolName: maybeText,
  input: maybeText,
  providerMetadata: lenient(z.looseObject({})),
  warnings: lenient(z.array(z.object({ feature: maybeText, details: maybeText, message: maybeText }))),
  finishReason: lenient(z.object({ unified: maybeText, raw: maybeText })),
  usage: lenient(
    z.object({
      inputTokens: z.object({ total: maybeNumber, cacheRead: maybeNumber, cacheWrite: maybeNumber }),
      outputTokens: z.object({ total: maybeNumber, reasoning: maybeNumber }),
    }),
  ),
  error: z.unknown().optional(),
})
type StreamPart = z.infer<typeof StreamPart>

/** The fields of the SDK's `APICallError`. One with no status is a request that got no response. */
const CallError = z.object({
  url: z.string(),
  statusCode: maybeNumber,
  responseHeaders: lenient(z.record(z.string(), z.string())),
  responseBody: maybeText,
  cause: lenient(z.object({ code: maybeText })),
})

const NEVER_CONNECTED = /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT)$/
const STOPS = new Map<string | undefined, Reply['stop']>([
  ['stop', 'end'],
  ['tool-calls', 'end'],
  ['length', 'length'],
  ['content-filter', 'refusal'],
])

/** Makes one streamed call to an AI SDK model. The SDK's retries are above this interface, so none is made here. */
export async function callAiSdk(
  target: Target & { send(options: object): PromiseLike<{ stream: unknown }> },
  request: ModelRequest,
): Promise<Reply> {
  if (request.maxWebSearches) throw noWebSearch(target.name)
  const source: ErrorSource = { name: target.name, key: undefined, headers: {} }
  const names = toolNames(request.tools.map(({ name }) => name))
  const { options, warnings } = callOptionsOf(request, target, names)
  const { stream } = await Promise.resolve(target.send(options)).catch((error: unknown) => {
    request.signal.throwIfAborted()
    throw rejectionOf(error, source)
  })

  const streamed: StreamPart[] = []
  let streamError: ModelError | undefined
  try {
    for await (const value of stream as AsyncIterable<unknown>) {
      const part = StreamPart.parse(value)
      streamed.push(part)
      const type = textTypeOf(part)
      if (type && part.delta) request.onDelta?.({ type, text: part.delta })
    }
  } catch (cause) {
    request.signal.throwIfAborted()
    const message = `the connection broke before the reply was complete (${messageOf(cause)}).`
    streamError = modelError(source, 'stream_cut', message, { transient: true, billed: true })
  }

  const draft = decode(streamed)
  const { stop, usage } = draft
  const parts = fromWire(draft.parts, request.messages, names)
  if (stop === undefined || draft.error !== undefined) throw failureOf(source, { ...draft, parts }, streamError)
  return { parts, stop, usage, warnings: [...warnings, ...draft.warnings] }
}

/** The SDK's error is not kept as a cause: it holds the whole request, which the journal would repeat. */
function rejectionOf(error: unknown, source: ErrorSource): ModelError {
  const { data } = CallError.safeParse(error)
  // The provider failed before it sent anything, as when it finds no key.
  if (!data) return modelError(source, 'bad_request', messageOf(error), { transient: false, billed: false })
  const { statusCode = 0, responseHeaders = {}, responseBody = messageOf(error), cause } = data
  // A server may quote a key that it rejects, and we do not know the key, so we could not redact it.
  if (statusCode >= 400) return httpFailure(source, statusCode, responseHeaders, statusCode === 401 ? '' : responseBody)
  const billed = !NEVER_CONNECTED.test(cause?.code ?? '')
  return modelError(source, billed ? 'stream_cut' : 'network', messageOf(error), { transient: true, billed })
}

function textTypeOf({ type }: StreamPart): 'text' | 'reasoning' | undefined {
  return (['text', 'reasoning'] as const).find((kind) => type.startsWith(`${kind}-`) && type !== 'reasoning-file')
}

function decode(streamed: StreamPart[]): Draft {
  const parts = new Map<string, Part>()
  const warnings: Warning[] = []
  for (const each of streamed) {
    const { type, id, delta = '', toolCallId = '', toolName = '', input = '', providerMetadata } = each
    const textType = textTypeOf(each)
    if (textType) {
      const before = parts.get(`${textType} ${id}`)
      const text = (before && 'text' in before ? before.text : '') + delta
      parts.set(`${textType} ${id}`, { type: textType, text, native: providerMetadata ?? before?.native })
    } else if (type === 'tool-call') {
      parts.set(`call ${parts.size}`, {
        type: 'call',
        id: toolCallId,
        name: toolName,
        ...inputFrom(input),
        native: providerMetadata,
      })
    } else if (type.endsWith('file') || type === 'tool-result') {
      warnings.push(unknownContent(type))
    }
    for (const { feature, details, message } of each.warnings ?? []) {
      const said = [feature, details, message].filter(Boolean).join(': ')
      warnings.push({ code: 'provider_warning', message: `The AI SDK's provider warns of ${said}` })
    }
  }

  const finish = streamed.find(({ type }) => type === 'finish')
  const { unified, raw } = finish?.finishReason ?? {}
  const draft: Draft = { parts: [...parts.values()], warnings }
  const failure = streamed.find(({ type }) => type === 'error')
  if (failure) return { ...draft, error: reportOf(failure.error) }
  // A provider reports a finish even when its stream just stopped, and then has no reason of the server's to give.
  const stop = raw === 'pause_turn' ? 'pause' : STOPS.get(unified)
  if (stop === undefined && raw === undefined) return draft
  return { ...draft, ...(stop ? { stop } : endingOf(raw ?? '')), usage: usageOf(finish?.usage) }
}

function reportOf(error: unknown): unknown {
  return isObject(error) && !(error instanceof Error) ? error : messageOf(error)
}

function usageOf(usage: StreamPart['usage']): Usage | undefined {
  if (usage?.inputTokens.total === undefined || usage.outputTokens.total === undefined) return undefined
  return normalizeUsage({
    inputTokens: usage.inputTokens.total,
    outputTokens: usage.outputTokens.total,
    cacheReadTokens: usage.inputTokens.cacheRead,
    cacheWriteTokens: usage.inputTokens.cacheWrite,
    reasoningTokens: usage.outputTokens.reasoning,
  })
}
