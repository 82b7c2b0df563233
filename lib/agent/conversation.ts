import { messageOf } from '../errors.js'
import { sha256 } from '../formats/digest.js'
import { toPlainJson } from '../formats/plain-json.js'
import { callsIn, textOf, type ModelOutput } from '../metering/index.js'
import { estimateMessages, FRAMING_TOKENS, type ModelMessage } from '../providers/index.js'
import { toModelMessages, userMessage } from './messages.js'
import type { NonAnswer } from './non-answers.js'
import type { Prompt } from './options.js'
import { resultOf, RESULT_CHARACTERS, truncateResult, type ToolOutcome } from './results.js'

/** What an agent adds to the output of its model steps. */
export interface AgentFields {
  /** Notices sent to the model before this reply. A replay uses the recorded text and never regenerates it. */
  notices?: string[]
  /** Set if the reply has no tool calls and is still not an answer. */
  nonAnswer?: NonAnswer
  /** For a summary: how many of the latest messages are kept after it. */
  kept?: number
}

export type AgentReply = ModelOutput & AgentFields

/** The same, with the id of its step. */
export type RecordedReply = AgentReply & { step: string }

/** What was added to a conversation since its last model step. Tool results are referenced by step id. */
export interface TurnInput {
  prompt?: Prompt
  results?: string[]
  /** A hash of those results, so that a reply is never replayed against different ones. */
  digest?: string
}

/** The messages sent to a model. Built only from recorded steps, so that a resume can rebuild it. */
export class Conversation {
  messages: ModelMessage[] = []
  turnInput: TurnInput = {}
  /** The full text of each truncated result, by step id. */
  fullResults = new Map<string, string>()

  /** The latest prompt, which compaction keeps. */
  private task: ModelMessage[] = []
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
    this.task = typeof prompt === 'string' ? [userMessage(prompt)] : toModelMessages(prompt)
    this.messages.push(...this.task)
    this.turnInput = { prompt }
  }

  /** Adds the results of the latest reply's tool calls, in call order. */
  addResults(outcomes: readonly ToolOutcome[]): void {
    const latest = this.messages.at(-1)
    const calls = latest?.role === 'assistant' ? callsIn(latest.parts) : []
    for (const [index, outcome] of outcomes.entries()) {
      const shorten = (text: string): string => {
        if (text.length > RESULT_CHARACTERS) this.fullResults.set(outcome.step, text)
        return truncateResult(text, outcome.step)
      }
      this.messages.push({ role: 'tool', ...resultOf(calls[index], outcome, shorten) })
    }
    const digest = sha256(toPlainJson(outcomes.map((each) => ('error' in each ? messageOf(each.error) : each.output))))
    this.turnInput = { results: outcomes.map(({ step }) => step), digest: digest.slice(0, 16) }
  }

  /** Adds a model step's output. `preamble` is the token estimate for that request's system prompt and tools. */
  addModelOutput({ model, notices = [], parts, usage, kept }: AgentReply, preamble?: number): void {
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
  split(): { older: ModelMessage[]; kept: number } {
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
