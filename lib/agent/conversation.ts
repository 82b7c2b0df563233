import { messageOf } from '../errors.js'
import { sha256 } from '../formats/digest.js'
import { toPlainJson } from '../formats/plain-json.js'
import { estimateMessages, type Message, type Part, type Reply, type ToolCall, type Usage } from '../providers/index.js'
import type { NonAnswer } from './non-answers.js'
import type { Prompt } from './options.js'
import { cutResult, render, RESULT_CHARACTERS, type ToolOutcome } from './results.js'

/** The output of a model step. */
export interface Exchange {
  model: string
  /** What the runner told the model before this reply. A replay takes these as they are, and never words them again. */
  notices?: string[]
  parts: Part[]
  stop: Reply['stop']
  /** The provider's figures, if it gave any. */
  usage?: Usage
  /** Why a reply with no calls is not an answer, if it is not. */
  nonAnswer?: NonAnswer
  /** For a summary: how many of the latest messages outlive it. */
  kept?: number
}

/** What a conversation has gained since its last model step. Results are named by their steps' ids. */
export interface TurnInput {
  prompt?: Prompt
  results?: string[]
  /** Of those results, so that a reply is never replayed to others than it was given. */
  digest?: string
}

/** The messages that a model is sent. It is built only from what steps have recorded, so a resume rebuilds it. */
export class Conversation {
  messages: Message[] = []
  turnInput: TurnInput = {}
  /** The whole of each result that was cut, by its step's id. */
  wholeTexts = new Map<string, string>()

  /** The latest prompt, which compaction keeps. */
  private task: Message[] = []
  /** How many messages compaction left, while no reply has followed. */
  private compactedTo = 0
  /** The provider's count for all messages up to one, and what it was counted with. */
  private anchor?: { model: string; messages: number; tokens: number; preamble?: number }

  copy(): Conversation {
    return Object.assign(new Conversation(), this, {
      messages: [...this.messages],
      wholeTexts: new Map(this.wholeTexts),
    })
  }

  addPrompt(prompt: Prompt): void {
    const given = typeof prompt === 'string' ? [{ role: 'user' as const, content: prompt }] : prompt
    this.task = given.map(({ role, content }): Message => {
      if (role === 'assistant') return { role, parts: [{ type: 'text', text: content }] }
      return typeof content === 'string' ? userSays(content) : { role, content }
    })
    this.messages.push(...this.task)
    this.turnInput = { prompt }
  }

  /** Answers the calls of the latest reply, in their order. */
  addResults(outcomes: readonly ToolOutcome[]): void {
    const latest = this.messages.at(-1)
    const calls = latest?.role === 'assistant' ? callsIn(latest.parts) : []
    for (const [index, outcome] of outcomes.entries()) {
      const { id = '', name = '' } = calls[index] ?? {}
      const { text, images } = render(outcome)
      if (text.length > RESULT_CHARACTERS) this.wholeTexts.set(outcome.step, text)
      const shown =
        text === '' && images.length > 0 ? [] : [{ type: 'text' as const, text: cutResult(text, outcome.step) }]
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

  /** Takes in a model step's output. `preamble` is the estimate for the system prompt and tools that it was sent. */
  addExchange({ model, notices = [], parts, usage, kept }: Exchange, preamble?: number): void {
    this.turnInput = {}
    if (kept !== undefined) return this.compact(textOf(parts), kept)
    this.messages.push(...notices.map(userSays), { role: 'assistant', parts, model })
    this.compactedTo = 0
    if (!usage || usage.inputTokens === 0) return
    this.anchor = { model, messages: this.messages.length, tokens: usage.inputTokens + usage.outputTokens, preamble }
  }

  /** A cautious count of the next request's input: the provider's last figures, and an estimate of what is new. */
  estimate(model: string, preamble: number): number {
    const { anchor, messages } = this
    if (anchor?.model !== model) return preamble + estimateMessages(messages)
    const grown = anchor.preamble === preamble ? 0 : preamble
    return anchor.tokens + grown + estimateMessages(messages.slice(anchor.messages)) + FRAMING_TOKENS
  }

  /** Whether a summary could make it shorter. */
  get canCompact(): boolean {
    return this.messages.length > Math.max(this.task.length + 1, this.compactedTo)
  }

  /** What a summary is to replace, and how many messages stay: the latest reply with its results, if that is small. */
  split(): { older: Message[]; kept: number } {
    const latestReply = this.messages.findLastIndex(({ role }) => role === 'assistant')
    const tail = this.messages.slice(Math.max(0, latestReply))
    const staysWhole = tail.at(-1)?.role === 'tool' && estimateMessages(tail) < estimateMessages(this.messages) / 3
    const kept = staysWhole ? tail.length : 0
    return { older: this.messages.slice(0, this.messages.length - kept), kept }
  }

  private compact(summary: string, kept: number): void {
    // Reasoning may be bound to the messages that came before it, which are now gone. A reply with no model's name
    // is sent without it.
    const tail = this.messages
      .slice(this.messages.length - kept)
      .map((message) => (message.role === 'assistant' ? { ...message, model: undefined } : message))
    this.messages = [...this.task, userSays(`This is a summary of the conversation so far:\n\n${summary}`), ...tail]
    this.compactedTo = kept > 0 ? 0 : this.messages.length
    this.anchor = undefined
  }
}

/** A reply costs a little more as input than it did as output, for the marks around it and its calls. */
const FRAMING_TOKENS = 32

export function userSays(text: string): Message {
  return { role: 'user', content: [{ type: 'text', text }] }
}

export function callsIn(parts: readonly Part[]): ToolCall[] {
  return parts.filter((part) => part.type === 'call')
}

/** What a reply says, without its reasoning, its commentary and its calls. */
export function textOf(parts: readonly Part[]): string {
  return parts.map((part) => (part.type === 'text' && !part.commentary ? part.text : '')).join('')
}
