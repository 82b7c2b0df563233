import { sha256 } from '../formats/digest.js'
import { maskData } from '../formats/secrets.js'
import {
  estimateMessages,
  estimatePreamble,
  FRAMING_TOKENS,
  type ModelMessage,
  type ModelRequest,
  type ToolSpec,
} from '../providers/index.js'
import type { RunView } from '../run/index.js'
import { callsIn, textOf, type ModelOutput } from './model-output.js'

type Prompt = Pick<ModelRequest, 'system' | 'messages' | 'tools' | 'outputSchema'>

/** Messages `from` up to `to` of an earlier model step, whose reply counts as its last message. */
type Range = { step: string; from: number; to: number }

/** What a model step was sent, as the `request` in its input. Whatever the journal already holds is a reference. */
export interface RecordedRequest {
  system?: string | { same_as: string }
  tools?: ToolSpec[] | { same_as: string }
  /** `result` is the id of a tool's step. */
  messages: (ModelMessage | Range | { result: string })[]
}

/** One request, as the log sees it. */
interface LoggedRequest {
  /** A conservative estimate of its input tokens: the count of a call that it extends, plus what is new. */
  inputTokens(model: string): number
  toRecord(): RecordedRequest
  /** Lets later requests refer to this one, once its step has succeeded. */
  commit(step: string, output: ModelOutput): void
}

interface Call {
  step: string
  /** A hash for each message, and then for the reply. */
  keys: string[]
  preambleKey: string
  model: string
  /** The provider's count for all of it, if it gave one. */
  tokens?: number
}

/**
 * Remembers which messages a run's journal holds. A loop that owns its messages sends them all each time, and may have
 * trimmed or edited any, so they are recognised by their content. A resume fills the log again as it replays.
 */
export class RequestLog {
  /** The most tokens that any call has had, which bounds a conversation that a provider stores. */
  longestConversation = 0
  /** By message: the latest call that had it. */
  private readonly places = new Map<string, { call: Call; at: number }>()
  /** By message, system prompt or list of tools: the step that holds it. */
  private readonly holders = new Map<string, string>()

  /** By message: its estimate, which a loop that trims its messages needs again for every call. */
  private readonly estimates = new Map<string, number>()

  constructor(private readonly run: RunView) {}

  /** Notes that a tool's step holds the content of this message. */
  noteResult(message: ModelMessage, step: string): void {
    this.holders.set(keyOfMessage(message), step)
  }

  open(prompt: Prompt): LoggedRequest {
    const { system, tools, messages } = prompt
    const keys = messages.map(keyOfMessage)
    const [systemKey, toolsKey] = [keyOf(['system', system]), keyOf(['tools', tools])]
    const preambleKey = keyOf([systemKey, toolsKey, prompt.outputSchema])
    const orReference = <Value>(key: string, value: Value): Value | { same_as: string } => {
      const step = this.holders.get(key)
      return step === undefined ? value : { same_as: step }
    }
    const estimateFrom = (start: number): number =>
      messages.reduce((sum, message, at) => (at < start ? sum : sum + this.estimate(keys[at] ?? '', message)), 0)
    return {
      inputTokens: (model) => {
        const call = this.extended(keys, messages)
        if (call?.model !== model || call.tokens === undefined) return estimatePreamble(prompt) + estimateFrom(0)
        const preamble = call.preambleKey === preambleKey ? 0 : estimatePreamble(prompt)
        return call.tokens + FRAMING_TOKENS + preamble + estimateFrom(call.keys.length)
      },
      toRecord: () =>
        maskData({
          system: system === undefined ? undefined : orReference(systemKey, system),
          tools: tools.length === 0 ? undefined : orReference(toolsKey, tools),
          messages: this.withReferences(keys, messages),
        }) as RecordedRequest,
      commit: (step, { model, parts, usage }) => {
        // A step that `--keep` has accepted was sent something else.
        if (this.run.history.get(step)?.kept) return
        const tokens = usage?.inputTokens ? usage.inputTokens + usage.outputTokens : undefined
        this.longestConversation = Math.max(this.longestConversation, tokens ?? 0)
        const call = { step, keys: [...keys, keyOfMessage({ role: 'assistant', parts })], preambleKey, model, tokens }
        for (const [at, key] of call.keys.entries()) this.places.set(key, { call, at })
        for (const key of [systemKey, toolsKey]) if (!this.holders.has(key)) this.holders.set(key, step)
      },
    }
  }

  private estimate(key: string, message: ModelMessage): number {
    // A reply's key leaves out its reasoning, which may be sent back or not.
    if (message.role === 'assistant') return estimateMessages([message])
    const tokens = this.estimates.get(key) ?? estimateMessages([message])
    this.estimates.set(key, tokens)
    return tokens
  }

  /** The call whose messages and reply these begin with, if the latest reply among them is such a call's. */
  private extended(keys: string[], messages: ModelMessage[]): Call | undefined {
    const latestReply = messages.findLastIndex(({ role }) => role === 'assistant')
    const call = this.places.get(keys[latestReply] ?? '')?.call
    return call?.keys.every((key, at) => key === keys[at]) ? call : undefined
  }

  private withReferences(keys: string[], messages: ModelMessage[]): RecordedRequest['messages'] {
    const entries: RecordedRequest['messages'] = []
    let open: { call: Call; range: Range } | undefined
    for (const [index, message] of messages.entries()) {
      const key = keys[index] ?? ''
      if (open?.call.keys[open.range.to] === key) {
        open.range.to++
        continue
      }
      const [place, result] = [this.places.get(key), this.holders.get(key)]
      open = place && { call: place.call, range: { step: place.call.step, from: place.at, to: place.at + 1 } }
      entries.push(open?.range ?? (result === undefined ? message : { result }))
    }
    return entries
  }
}

/** SDKs send a reply back in forms of their own, so it is known by its text and its calls alone. */
function keyOfMessage(message: ModelMessage): string {
  if (message.role !== 'assistant') return keyOf(message)
  const { parts } = message
  return keyOf([textOf(parts), callsIn(parts).map(({ name, input, malformed }) => [name, malformed ?? input])])
}

function keyOf(value: unknown): string {
  return sha256(JSON.stringify(value))
}
