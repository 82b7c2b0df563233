import { codeOf } from '../errors.js'
import { estimateMessages, estimatePreamble, type Message } from '../providers/index.js'
import { userSays, type Conversation } from './conversation.js'
import { contextTokensOf, modelStep, type Plan, type RecordedReply } from './model-step.js'
import type { AgentOptions } from './options.js'
import { headAndTail } from './results.js'

const SYSTEM =
  'You are given the transcript of an agent at work, which has grown too long. Write the summary that will take its ' +
  'place. Say what has been done and found, what failed and why, and what is left to do. Keep exact names, paths, ' +
  'figures and decisions. Write nothing but the summary.'

/** The transcript did not fit, so it is sent shortened: to the first of these shares of its length that does fit. */
const SHARES = [0.6, 0.25, 0.08]
const LEAST_SHARE = 0.01

/** Cutting a message of fewer characters than this saves little, and leaves nothing of its sense. */
const SHORT_MESSAGE = 400

/** Asks for the summary that replaces a conversation's older messages. It is a model step, charged like any other. */
export async function summarize(
  conversation: Conversation,
  options: AgentOptions,
  shares = SHARES,
): Promise<RecordedReply> {
  const [share = 1, ...smaller] = shares
  try {
    return await modelStep('compact', conversation.turnInput, options, async (step, priced) =>
      planWithin(await contextTokensOf(priced, step), conversation, share),
    )
  } catch (error) {
    if (codeOf(error) !== 'context_overflow' || smaller.length === 0) throw error
    return summarize(conversation, options, smaller)
  }
}

/** Shortens the transcript further until it fits the window, since Ollama would cut it without a word. */
function planWithin(window: number, conversation: Conversation, share: number): Plan {
  const { older, kept } = conversation.split()
  const request = { system: SYSTEM, messages: [userSays(transcript(older, share))], tools: [] }
  const inputTokens = estimatePreamble(request) + estimateMessages(request.messages)
  if (inputTokens > window && share > LEAST_SHARE) return planWithin(window, conversation, share * 0.8)
  return { request, offered: [], kept, inputTokens }
}

/** The longest messages are cut first, so that every turn is still there. */
function transcript(messages: readonly Message[], share: number): string {
  const texts = messages.map(describe)
  const lengthWith = (most: number): number => texts.reduce((sum, { length }) => sum + Math.min(length, most), 0)
  const room = lengthWith(Infinity) * share
  let most = room
  while (lengthWith(most) > room) most *= 0.9
  return texts
    .map((text) => headAndTail(text, Math.ceil(Math.max(most, SHORT_MESSAGE * share)), () => '…'))
    .join('\n\n')
}

function describe(message: Message): string {
  if (message.role === 'assistant') {
    const said = message.parts.flatMap((part) => {
      if (part.type === 'call') return `Calls ${part.name} with ${JSON.stringify(part.input)}`
      return part.type === 'text' ? part.text : []
    })
    return `Agent: ${said.join('\n')}`
  }
  const content = message.content.map((part) => (part.type === 'text' ? part.text : '(an image)')).join('\n')
  return `${message.role === 'tool' ? `Result of ${message.name}` : 'User'}: ${content}`
}
