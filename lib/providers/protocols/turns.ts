import { isObject } from '../../formats/json.js'
import type { Content, ModelMessage, Part } from '../model.js'
import { callIds, idFormFor, type ToolNames } from '../names.js'

/** The result of a tool call in the previous turn. Its content is never empty. */
interface Result {
  callId: string
  content: Content[]
  isError: boolean
}

/** Everything between two replies: the results of calls, then the user's content. */
export interface UserTurn {
  role: 'user'
  results: Result[]
  content: Content[]
}

export interface AssistantTurn {
  role: 'assistant'
  parts: Part[]
  /**
   * Whether the model that is being called produced this turn. If not, its reasoning, searches and `native` fields are dropped.
   */
  own: boolean
}

export type PromptTurn = UserTurn | AssistantTurn

const CONTINUE: Content = { type: 'text', text: 'Go on.' }
const NO_OUTPUT: Content = { type: 'text', text: '(no output)' }
/** Models that accept user text directly after tool results. Any other may have a chat template that rejects it. */
const ACCEPTS_TEXT_AFTER_RESULTS = /claude|gpt-|:o\d/

/**
 * Shapes a conversation for the strictest of providers: turns alternate, the first and last are the user's, none is
 * empty, and names and ids are legal. A message added at the end never changes a turn that was answered, because
 * prompt caches and thinking signatures both depend on that.
 */
export function toTurns(messages: ModelMessage[], modelName: string, names: ToolNames): PromptTurn[] {
  const turns: PromptTurn[] = []
  const claimId = callIds(idFormFor(modelName))
  const unanswered: { id: string; wireId: string }[] = []

  const userTurn = (): UserTurn => {
    const last = turns.at(-1)
    if (last?.role === 'user') return last
    const turn: UserTurn = { role: 'user', results: [], content: [] }
    turns.push(turn)
    return turn
  }
  const closeUserTurn = (): void => {
    const { results, content } = userTurn()
    if (results.length + content.length === 0) content.push(CONTINUE)
  }
  const toWire = (part: Part, own: boolean): Part => {
    if (part.type !== 'call') return part
    const name = names.toWire(part.name)
    const wireId = claimId({ id: part.id, name }, own)
    unanswered.push({ id: part.id, wireId })
    // Servers parse past arguments to fill their templates, and fail on anything but an object.
    return { ...part, id: wireId, name, input: isObject(part.input) ? part.input : {} }
  }

  for (const message of messages) {
    if (message.role === 'assistant') {
      const own = message.model === modelName
      const parts = sendable(message.parts, own).map((part) => toWire(part, own))
      if (parts.length === 0) continue
      closeUserTurn()
      turns.push({ role: 'assistant', parts, own })
      continue
    }
    const content = message.content.filter((piece) => !isBlank(piece))
    if (message.role === 'user') {
      userTurn().content.push(...content)
      continue
    }
    const at = unanswered.findIndex((call) => call.id === message.callId)
    const [call] = at < 0 ? [] : unanswered.splice(at, 1)
    userTurn().results.push({
      callId: call?.wireId ?? claimId({ id: message.callId, name: message.name }, false),
      content: content.length > 0 ? content : [NO_OUTPUT],
      isError: message.isError,
    })
  }
  closeUserTurn()
  return ACCEPTS_TEXT_AFTER_RESULTS.test(modelName) ? turns : turns.map(withoutTextAfterResults)
}

/** Some templates, such as Mistral's, reject a user message right after a result, so its text joins that result. */
function withoutTextAfterResults(turn: PromptTurn): PromptTurn {
  const last = turn.role === 'user' && turn.content.length > 0 ? turn.results.at(-1) : undefined
  if (turn.role !== 'user' || !last) return turn
  const results = turn.results.with(-1, { ...last, content: [...last.content, ...turn.content] })
  return { role: 'user', results, content: [] }
}

/** Restores the declared names of calls, and assigns ids that the conversation has not used. */
export function fromWire(parts: Part[], messages: ModelMessage[], names: ToolNames): Part[] {
  const claimId = callIds('portable', callIdsIn(messages))
  return parts
    .filter((part) => part.type !== 'text' || part.text !== '')
    .map((part) =>
      part.type === 'call' ? { ...part, id: claimId(part, true), name: names.fromWire(part.name) } : part,
    )
}

function* callIdsIn(messages: ModelMessage[]): Generator<string> {
  for (const message of messages) {
    if (message.role === 'assistant') for (const part of message.parts) if (part.type === 'call') yield part.id
  }
}

/** A result's content for a protocol that has no flag for errors. */
export function withErrorMark({ content, isError }: Result): Content[] {
  return isError ? [{ type: 'text', text: '[The tool failed]' }, ...content] : content
}

/** The text of some content, without its images and files. */
export function textOf(content: Content[]): string {
  const texts = content.filter((piece) => piece.type === 'text')
  return texts.map(({ text }) => text).join('\n\n')
}

function sendable(parts: Part[], own: boolean): Part[] {
  const kept = parts.filter((part) => !isBlank(part) && (part.type !== 'search' || part.native))
  if (!own) return kept.filter(({ type }) => type === 'text' || type === 'call').map(({ native, ...part }) => part)
  // Servers reject trailing reasoning with no output after it, as when the cap truncated the reply.
  return kept.slice(0, kept.findLastIndex((part) => part.type !== 'reasoning') + 1)
}

function isBlank(piece: Content | Part): boolean {
  return piece.type === 'text' && !/\S/.test(piece.text)
}
