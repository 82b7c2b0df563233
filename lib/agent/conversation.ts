import { messageOf } from '../errors.js'
import { sha256 } from '../formats/digest.js'
import { toPlainJson } from '../formats/plain-json.js'
import { estimateMessages, type Message, type Part, type Reply, type ToolCall, type Usage } from '../providers/index.js'
import type { NonAnswer } from './non-answers.js'
import type { Prompt } from './options.js'
import { truncateResult, render, RESULT_CHARACTERS, type ToolOutcome } from './results.js'

/** The output of a model step. */
export interface ModelOutput {
  model: string
  /** Notices sent to the model before this reply. A replay uses the recorded text and never regenerates it. */
  notices?: string[]
  parts: Part[]
  stop: Reply['stop']
  /** The provider's token counts, if it reported any. */
  usage?: Usage
  /** Set if the reply has no tool calls and is still not an answer. */
  nonAnswer?: NonAnswer
  /** For a summary: how many of the latest messages are kept after it. */
  kept?: number
}

/** What was added to a conversation since its last model step. Tool results are referenced by step id. */
export interface TurnInput {
  prompt?: Prompt
  results?: string[]
  /** A hash of those results, so that a reply is never replayed against different ones. */
  digest?: string
}

/** The messages sent to a model. Built only from recorded steps, so that a resume can rebuild it. */
export class Conversation {
  messages: Message[] = []
  turnInput: TurnInput = {}
  /** The full text of each truncated result, by step id. */
  fullResults = new Map<string, string>()

  /** The latest prompt, which compaction keeps. */
  private task: Message[] = []
  /** The message count after the last compaction, until the next reply resets it. */
  private compactedTo = 0
  /** The provider's token count for the first `messages` messages, with the model and preamble that it applies to. */
  private lastCount?: { model: string; messages: number; tokens: number; preamble?: number }

  copy(): Conversation {
    return Object.assign(new Conversation(), this, {
      messages: [...this.messages],
      fullResults: new Map(this.fullResults),
    })
  }

  addPrompt(prompt: Prompt): void {
    const promptMessages = typeof prompt === 'string' ? [{ role: 'user' as const, content: prompt }] : prompt
    this.task = promptMessages.map(({ role, content }): Message => {
      if (role === 'assistant') return { role, parts: [{ type: 'text', text: content }] }
      return typeof content === 'string' ? userMessage(content) : { role, content }
    })
    this.messages.push(...this.task)
    this.turnInput = { prompt }
  }

  /** Adds the results of the latest reply's tool calls, in call order. */
  addResults(outcomes: readonly ToolOutcome[]): void {
    const latest = this.messages.at(-1)
    const calls = latest?.role === 'assistant' ? callsIn(latest.parts) : []
    for (const [index, outcome] of outcomes.entries()) {
      const { id = '', name = '' } = calls[index] ?? {}
      const { text, images } = render(outcome)
      if (text.length > RESULT_CHARACTERS) this.fullResults.set(outcome.step, text)
      const shown =
        text === '' && images.length > 0 ? [] : [{ type: 'text' as const, text: truncateResult(text, outcome.step) }]
      this.messages.push({
        role: 'tool',
        callId: id,
        name,
        content: [...shown, ...images],
        isError: 'error' in outcome,
      })
    }
    const digest = sha256(toPlainJson(outcomes.map((each) => ('error' in each ? messageOf(each.error) : each.output))))
    this.turnInput = { results: outcomes.map(({ step }) => step), digest: digest.slice(0, 16) }
  }

  /** Adds a model step's output. `preamble` is the token estimate for that request's system prompt and tools. */
  addModelOutput({ model, notices = [], parts, usage, kept }: ModelOutput, preamble?: number): void {
    this.turnInput = {}
    if (kept !== undefined) return this.compact(textOf(parts), kept)
    this.messages.push(...notices.map(userMessage), { role: 'assistant', parts, model })
    this.compactedTo = 0
    if (!usage || usage.inputTokens === 0) return
    this.lastCount = { model, messages: this.messages.length, tokens: usage.inputTokens + usage.outputTokens, preamble }
  }

  /** A conservative estimate of the next request's input tokens: the last reported count, plus what is new. */
  estimate(model: string, preamble: number): number {
    const { lastCount, messages } = this
    if (lastCount?.model !== model) return preamble + estimateMessages(messages)
    const changedPreamble = lastCount.preamble === preamble ? 0 : preamble
    return lastCount.tokens + changedPreamble + estimateMessages(messages.slice(lastCount.messages)) + FRAMING_TOKENS
  }

  /** Whether a summary could make it shorter. */
  get canCompact(): boolean {
    return this.messages.length > Math.max(this.task.length + 1, this.compactedTo)
  }

  /** The messages to summarize, and how many to keep: the latest reply and its results, if they are small. */
  split(): { older: Message[]; kept: number } {
    const latestReply = this.messages.findLastIndex(({ role }) => role === 'assistant')
    const tail = this.messages.slice(Math.max(0, latestReply))
    const keepsTail = tail.at(-1)?.role === 'tool' && estimateMessages(tail) < estimateMessages(this.messages) / 3
    const kept = keepsTail ? tail.length : 0
    return { older: this.messages.slice(0, this.messages.length - kept), kept }
  }

  private compact(summary: string, kept: number): void {
    // Reasoning may be signed together with the earlier messages, which are now gone. Clearing `model` makes the
    // provider layer drop it.
    const tail = this.messages
      .slice(this.messages.length - kept)
      .map((message) => (message.role === 'assistant' ? { ...message, model: undefined } : message))
    this.messages = [...this.task, userMessage(`This is a summary of the conversation so far:\n\n${summary}`), ...tail]
    this.compactedTo = kept > 0 ? 0 : this.messages.length
    this.lastCount = undefined
  }
}

/** A reply costs a little more as input than it did as output, because of the markup around it and its calls. */
const FRAMING_TOKENS = 32

/** A user message that holds only this text. */
export function userMessage(text: string): Message {
  return { role: 'user', content: [{ type: 'text', text }] }
}

/** The tool calls among a reply's parts. */
export function callsIn(parts: readonly Part[]): ToolCall[] {
  return parts.filter((part) => part.type === 'call')
}

/** A reply's text, without its reasoning, commentary and tool calls. */
export function textOf(parts: readonly Part[]): string {
  return parts.map((part) => (part.type === 'text' && !part.commentary ? part.text : '')).join('')
}
