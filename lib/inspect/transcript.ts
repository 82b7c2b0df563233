import { placeholderFor, render, type AgentReply, type Prompt, type TurnInput } from '../agent/index.js'
import { isObject } from '../formats/json.js'
import { toPlainJson } from '../formats/plain-json.js'
import type { RecordedRequest } from '../metering/index.js'
import type { Content, ModelMessage, Part } from '../providers/index.js'
import type { LoadedRun, PastStep } from '../run/index.js'
import { childrenOf } from './tree.js'

/** One entry in a conversation. */
export interface TranscriptEntry {
  role: 'system' | 'user' | 'runner' | 'reasoning' | 'assistant' | 'search' | 'call' | 'result' | 'error' | 'summary'
  /** The step that recorded it. */
  step: string
  text: string
}

/**
 * The steps of the conversation that a step holds: all of an agent's, and of any other its model calls with their tool
 * calls. Returns nothing if it holds no conversation.
 */
export function conversationSteps(parent: PastStep): PastStep[] | undefined {
  if (parent.kind === 'agent') return childrenOf(parent)
  if (!parent.children.some(({ kind }) => kind === 'model')) return undefined
  return childrenOf(parent).flatMap((step) =>
    step.kind === 'tools' ? childrenOf(step) : step.kind === 'model' ? step : [],
  )
}

/** The conversation that a step holds, or its own part of one if it is a model call of the user's or of an SDK. */
export function transcriptOf(run: LoadedRun, step: PastStep): TranscriptEntry[] | undefined {
  const steps = step.kind === 'model' && step.parent?.kind !== 'agent' ? [step] : conversationSteps(step)
  return (
    steps && [
      ...openingEntries(run, step),
      ...steps.flatMap((each) => [...requestEntries(run, each), ...stepEntries(run, each)]),
    ]
  )
}

/** What a model step was sent that no earlier step holds. An agent's steps have nothing of the kind. */
export function requestEntries({ read }: LoadedRun, { id: step, kind, input }: PastStep): TranscriptEntry[] {
  if (kind !== 'model' || !isObject(input) || input.request === undefined) return []
  const { system, messages } = read(input.request) as RecordedRequest
  const entries = messages.flatMap((message) => ('role' in message ? fromMessage(message) : []))
  return [...(typeof system === 'string' ? [{ role: 'system' as const, text: system }] : []), ...entries]
    .map((entry) => ({ ...entry, step }))
    .filter(({ text }) => text !== '')
}

function fromMessage(message: ModelMessage): Omit<TranscriptEntry, 'step'>[] {
  if (message.role === 'assistant') return message.parts.map((part) => fromPart(part, false))
  const text = message.content
    .map((piece: Content) => (piece.type === 'text' ? piece.text : placeholderFor(piece)))
    .join('\n')
  return [{ role: message.role === 'user' ? 'user' : message.isError ? 'error' : 'result', text }]
}

/** An agent's system prompt and its task. */
export function openingEntries(run: LoadedRun, agent: PastStep): TranscriptEntry[] {
  if (agent.kind !== 'agent') return []
  const input = run.read(agent.input)
  const system = isObject(input) && typeof input.system === 'string' ? [input.system] : []
  return [
    ...system.map((text): TranscriptEntry => ({ role: 'system', step: agent.id, text })),
    ...fromPrompt(agent.id, (input as TurnInput).prompt),
  ]
}

function fromPrompt(step: string, prompt: Prompt = []): TranscriptEntry[] {
  if (typeof prompt === 'string') return [{ role: 'user', step, text: prompt }]
  return prompt.map(({ role, content }) => ({ role, step, text: textOf(render({ step, output: content })) }))
}

/** What one step's result adds to its conversation. */
export function stepEntries({ read }: LoadedRun, { id: step, kind, result }: PastStep): TranscriptEntry[] {
  if (!result) return []
  if (result.error !== undefined)
    return [{ role: 'error', step, text: render({ step, error: read(result.error) }).text }]
  if (kind !== 'model') return [{ role: 'result', step, text: textOf(render({ step, output: read(result.output) })) }]

  const { notices = [], parts, kept } = read(result.output) as AgentReply
  return [
    ...notices.map((text): TranscriptEntry => ({ role: 'runner', step, text })),
    ...parts.map((part) => ({ step, ...fromPart(part, kept !== undefined) })),
  ].filter(({ text }) => text !== '')
}

function fromPart(part: Part, isSummary: boolean): Omit<TranscriptEntry, 'step'> {
  if (part.type === 'call') return { role: 'call', text: `${part.name} ${part.malformed ?? toPlainJson(part.input)}` }
  if (part.type === 'search') return { role: 'search', text: [part.text, ...(part.sources ?? [])].join('\n').trim() }
  return { role: part.type === 'reasoning' ? 'reasoning' : isSummary ? 'summary' : 'assistant', text: part.text }
}

function textOf({ text, media }: ReturnType<typeof render>): string {
  return [text, ...media.map(placeholderFor)].filter(Boolean).join('\n')
}
