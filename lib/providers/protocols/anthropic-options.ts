// Which of a call's options each Claude model takes, and in what form.
import type { Effort } from '../model.js'
import type { Json } from './json.js'
import { optionDropped, type Prompt, type Warning } from './protocol.js'

interface Thinking {
  thinking?: Json
  effort?: Effort
  warnings: Warning[]
}

// New models leave the text of their thinking out unless they are asked for it.
const ADAPTIVE = { type: 'adaptive', display: 'summarized' }
const MIN_THINKING_BUDGET = 1024
const SHARE_OF_CAP = { minimal: 0, low: 0.2, medium: 0.4, high: 0.6, xhigh: 0.7, max: 0.8 }

/**
 * Maps an effort to Claude's thinking settings. Up to 4.5 a model takes a token budget, and from 5 on it always thinks.
 */
export function thinkingFor(modelId: string, prompt: Prompt): Thinking {
  const { effort } = prompt
  const version = versionOf(modelId)
  const alwaysThinks = version !== undefined && version >= 5
  if (effort === undefined) return { thinking: alwaysThinks ? ADAPTIVE : undefined, warnings: [] }
  if (effort === 'none') {
    if (!alwaysThinks) return { warnings: [] }
    return {
      thinking: ADAPTIVE,
      effort: 'low',
      warnings: adjusted(`${modelId} thinks by default, so it was asked for "low".`),
    }
  }
  if (version !== undefined && version <= 4.5) return budgeted(SHARE_OF_CAP[effort], prompt)
  if (effort === 'xhigh' && version === 4.6) {
    return {
      thinking: ADAPTIVE,
      effort: 'high',
      warnings: adjusted(`${modelId} has no "xhigh", so it was asked for "high".`),
    }
  }
  return { thinking: ADAPTIVE, effort: effort === 'minimal' ? 'low' : effort, warnings: [] }
}

function budgeted(share: number, { maxOutputTokens, turns }: Prompt): Thinking {
  if (maxOutputTokens <= MIN_THINKING_BUDGET) {
    return { warnings: adjusted(`this model can think only with an output cap above ${MIN_THINKING_BUDGET} tokens.`) }
  }
  // The API rejects a thinking budget partway through a sequence of tool calls that did not start with thinking.
  const opening = turns[turns.findLastIndex((turn) => turn.role === 'user' && turn.results.length === 0) + 1]
  if (opening?.role === 'assistant' && opening.parts[0]?.type !== 'reasoning') {
    return { warnings: adjusted('this model cannot start thinking in the middle of a run of tool calls.') }
  }
  const budget = Math.max(MIN_THINKING_BUDGET, Math.floor(maxOutputTokens * share))
  return { thinking: { type: 'enabled', budget_tokens: budget }, warnings: [] }
}

/** 4.5 for `claude-haiku-4-5`, 3.7 for `claude-3-7-sonnet`, and 4 for `claude-opus-4-20250514`. */
function versionOf(modelId: string): number | undefined {
  const match = /claude-(?:[a-z]+-)?(\d+)(?:[-.](\d)(?!\d))?/.exec(modelId)
  return match ? Number(`${match[1]}.${match[2] ?? 0}`) : undefined
}

function adjusted(why: string): Warning[] {
  return [{ code: 'effort_adjusted', message: `The effort was not applied as given: ${why}` }]
}

/** Claude takes none while it thinks, and none at all from 4.7 on. */
export function temperatureFor(
  id: string,
  { temperature }: Prompt,
  thinking?: Json,
): { value?: number; warnings: Warning[] } {
  const isRejected = temperature !== undefined && (thinking !== undefined || (versionOf(id) ?? 0) >= 4.7)
  if (!isRejected) return { value: temperature, warnings: [] }
  return { warnings: [optionDropped('temperature', `${id} takes none${thinking ? ' while it thinks' : ''}`)] }
}

/** Some models reject a forced call. */
export function toolChoiceFor(
  id: string,
  { toolChoice }: Prompt,
  thinking?: Json,
): { value?: Json; warnings: Warning[] } {
  if (toolChoice === undefined || toolChoice === 'auto' || toolChoice === 'none') {
    return { value: toolChoice && { type: toolChoice }, warnings: [] }
  }
  if (thinking?.type === 'enabled' || /fable/.test(id) || (!/haiku/.test(id) && (versionOf(id) ?? 0) >= 5.5)) {
    return { warnings: [optionDropped('toolChoice', `${id} cannot be forced to call a tool while it thinks`)] }
  }
  return { value: toolChoice === 'required' ? { type: 'any' } : { type: 'tool', name: toolChoice.tool }, warnings: [] }
}
