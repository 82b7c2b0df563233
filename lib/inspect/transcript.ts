import { render, type ModelOutput, type Prompt, type TurnInput } from '../agent/index.js'
import { isObject } from '../formats/json.js'
import { toPlainJson } from '../formats/plain-json.js'
import type { Part } from '../providers/index.js'
import type { LoadedRun, PastStep } from '../run/index.js'
import { childrenOf } from './tree.js'

/** One entry in an agent's conversation. */
export interface TranscriptEntry {
  role: 'system' | 'user' | 'runner' | 'reasoning' | 'assistant' | 'call' | 'result' | 'error' | 'summary'
  /** The step that recorded it. */
  step: string
  text: string
}

/** An agent's own part of its conversation, from its children's records. */
export function transcriptOf(run: LoadedRun, agent: PastStep): TranscriptEntry[] {
  return [...openingEntries(run, agent), ...childrenOf(agent).flatMap((step) => stepEntries(run, step))]
}

/** An agent's system prompt and its task. */
export function openingEntries(run: LoadedRun, agent: PastStep): TranscriptEntry[] {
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

/** What one step of an agent adds to its conversation. */
export function stepEntries({ read }: LoadedRun, { id: step, kind, result }: PastStep): TranscriptEntry[] {
  if (!result) return []
  if (result.error !== undefined)
    return [{ role: 'error', step, text: render({ step, error: read(result.error) }).text }]
  if (kind !== 'model') return [{ role: 'result', step, text: textOf(render({ step, output: read(result.output) })) }]

  const { notices = [], parts, kept } = read(result.output) as ModelOutput
  return [
    ...notices.map((text): TranscriptEntry => ({ role: 'runner', step, text })),
    ...parts.map((part) => ({ step, ...fromPart(part, kept !== undefined) })),
  ].filter(({ text }) => text !== '')
}

function fromPart(part: Part, isSummary: boolean): Omit<TranscriptEntry, 'step'> {
  if (part.type === 'call') return { role: 'call', text: `${part.name} ${part.malformed ?? toPlainJson(part.input)}` }
  return { role: part.type === 'reasoning' ? 'reasoning' : isSummary ? 'summary' : 'assistant', text: part.text }
}

function textOf({ text, images }: ReturnType<typeof render>): string {
  return [text, ...images.map(() => '(an image)')].filter(Boolean).join('\n')
}
