import { AssertionError } from 'node:assert'
import { diffOf } from '../formats/diff.js'

/** The first point at which the current flow diverges from a recorded run. */
export class Difference extends AssertionError {
  readonly diff: string

  /** `step` is null for the flow's own result. */
  constructor(
    readonly step: string | null,
    readonly what: string,
    recorded: unknown,
    now: unknown,
  ) {
    const diff = diffOf({ label: 'recorded', value: recorded }, { label: 'now', value: now })
    super({
      message: `${step === null ? 'the flow' : `step ${step}`} ${what}:\n${diff}`,
      actual: now,
      expected: recorded,
    })
    this.diff = diff
  }
}
