import { Refusal } from '../../errors.js'
import { clip, shellWord } from '../../formats/phrases.js'
import type { PastStep } from '../state/index.js'
import type { Encoded, ValueStore } from '../values/index.js'

/** The flow has asked for a recorded step with another input. */
export class ReplayMismatch extends Refusal {
  /** The id of that step. */
  readonly step: string
  /** The input that the journal has, and the one that the flow passes now. */
  readonly recorded: unknown
  readonly requested: unknown

  constructor(runId: string, past: PastStep, asked: Encoded, values: ValueStore) {
    const [before, now] = sideBySide(JSON.stringify(past.input), JSON.stringify(asked.json))
    const lines = [
      `step ${past.id} of run ${runId} was recorded with another input than the flow passes now.`,
      `  recorded: ${before}`,
      `  now:      ${now}`,
      `Undo the change, accept the record with --keep ${shellWord(past.id)}, or fork the run from that step.`,
      'After a deploy, --on-changed keep accepts the records of all steps that have changed.',
      'If the input holds the time or a random value, compute that in a step of its own.',
    ]
    super('changed_step', lines.join('\n'))
    this.step = past.id
    this.recorded = values.recorded(past.input)
    this.requested = values.read(asked)
  }
}

/** Two long texts, cut to the place where they begin to differ. */
function sideBySide(a: string, b: string): string[] {
  let same = 0
  while (same < a.length && a[same] === b[same]) same++
  const from = same > 600 ? same - 200 : 0
  return [a, b].map((text) => clip(from > 0 ? `…${text.slice(from)}` : text, 1000))
}
