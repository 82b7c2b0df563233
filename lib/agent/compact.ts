import { codeOf, StepbookError } from '../errors.js'
import { textOf } from '../metering/index.js'
import { estimateMessages, estimatePreamble, type ModelMessage } from '../providers/index.js'
import type { AgentFields, Conversation, RecordedReply } from './conversation.js'
import { userMessage } from './messages.js'
import { contextTokensOf, modelStep, type CallPlan, type Planner } from './model-step.js'
import type { AgentOptions } from './options.js'
import { headAndTail, placeholderFor } from './results.js'

const SYSTEM =
  'You are given the transcript of an agent at work, which has grown too long. Write the summary that will take its ' +
  'place. Say what has been done and found, what failed and why, and what is left to do. Keep exact names, paths, ' +
  'figures and decisions. Write nothing but the summary.'

/** The transcript did not fit, so it is shortened to the first of these fractions of its length that does. */
const SHARES = [0.6, 0.25, 0.08]
const MIN_SHARE = 0.01

/** Truncating a message below this many characters saves little and destroys its meaning. */
const SHORT_MESSAGE = 400

/** Requests the summary that replaces a conversation's older messages. It is a model step, charged like any other. */
export async function summarize(
  conversation: Conversation,
  options: AgentOptions,
  shares = SHARES,
): Promise<RecordedReply> {
  const [share = 1, ...smaller] = shares
  const plan: Planner<AgentFields> = async (step, priced) =>
    planWithin(await contextTokensOf(priced, step), conversation, share, step.id)
  try {
    const call = { name: 'compact', input: conversation.turnInput, options: { ...options, webSearch: false }, plan }
    return await modelStep(call, (output, step) => ({ ...output, step }))
  } catch (error) {
    if (codeOf(error) !== 'context_overflow' || smaller.length === 0) throw error
    return summarize(conversation, options, smaller)
  }
}

/** Shortens the transcript further until it fits the window, since Ollama would truncate it silently. */
function planWithin(window: number, conversation: Conversation, share: number, step: string): CallPlan<AgentFields> {
  const { older, kept } = conversation.split()
  const request = { system: SYSTEM, messages: [userMessage(transcript(older, share))], tools: [] }
  const inputTokens = estimatePreamble(request) + estimateMessages(request.messages)
  if (inputTokens > window && share > MIN_SHARE) return planWithin(window, conversation, share * 0.8, step)
  return {
    request,
    offered: [],
    inputTokens,
    finish({ parts }) {
      if (textOf(parts).trim() !== '') return { kept }
      throw new StepbookError('empty_summary', `the model gave no summary at ${step}. Resume to ask it again.`)
    },
  }
}

/** Truncates the longest messages first, so that every turn is still present. */
function transcript(messages: readonly ModelMessage[], share: number): string {
  const texts = messages.map(describe)
  const lengthWith = (maxLength: number): number =>
    texts.reduce((sum, { length }) => sum + Math.min(length, maxLength), 0)
  const targetLength = lengthWith(Infinity) * share
  let maxLength = targetLength
  while (lengthWith(maxLength) > targetLength) maxLength *= 0.9
  return texts
    .map((text) => headAndTail(text, Math.ceil(Math.max(maxLength, SHORT_MESSAGE * share)), () => '…'))
    .join('\n\n')
}

function describe(message: ModelMessage): string {
  if (message.role === 'assistant') {
    const lines = message.parts.flatMap((part) => {
      if (part.type === 'call') return `Calls ${part.name} with ${JSON.stringify(part.input)}`
      return part.type === 'text' ? part.text : []
    })
    return `Agent: ${lines.join('\n')}`
  }
  const content = message.content.map((part) => (part.type === 'text' ? part.text : placeholderFor(part))).join('\n')
  return `${message.role === 'tool' ? `Result of ${message.name}` : 'User'}: ${content}`
}
