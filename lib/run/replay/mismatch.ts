import { Refusal } from '../../errors.js'
import { clip, shellWord } from '../../formats/phrases.js'
import type { PastStep } from '../state/index.js'
import type { Encoded } from '../values/index.js'

/** The flow has asked for a recorded step with another input. */
export class ReplayMismatch extends Refusal {
  /** The id of that step. */
  readonly step: string
  readonly #inputs: { recorded: Encoded; asked: Encoded }

  constructor(runId: string, past: PastStep, asked: Encoded) {
    const [before, now] = sideBySide(JSON.stringify(past.input), JSON.stringify(asked.json))
    const lines = [
      `step ${past.id} of run ${runId} was recorded with another input than the flow passes now.`,
      `  recorded: ${before}`,
      `  now:      ${now}`,
      `Undo the change, accept the record with --keep ${shellWord(past.id)}, or fork the run from that step.`,
      'If the input holds the time or a random value, compute that in a step of its own.',
    ]
    super('changed_step', lines.join('\n'))
    this.step = past.id
    this.#inputs = { recorded: { json: past.input }, asked }
  }

  get inputs(): { recorded: Encoded; asked: Encoded } {
    return this.#inputs
  }
}

/** Two long texts, cut to the place where they begin to differ. */
function sideBySide(a: string, b: string): string[] {
  let same = 0
  while (same < a.length && a[same] === b[same]) same++
  const from = same > 600 ? same - 200 : 0
  return [a, b].map((text) => clip(from > 0 ? `…${text.slice(from)}` : text, 1000))
}
