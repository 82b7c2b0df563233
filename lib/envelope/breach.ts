import { StepbookError } from '../errors.js'
import type { Limits } from './schema.js'

/** A cap of the envelope would be exceeded. The runner ends the run, and flow code never sees this error. */
export class Breach extends StepbookError {
  override name = 'Breach'

  constructor(
    reason: string,
    readonly step?: string,
    readonly figures?: Figures,
  ) {
    super('breach', reason)
  }
}

/** A breach in numbers, as the `end` record holds it. */
export interface Figures {
  cap: keyof Limits | 'shared_budget'
  limit: number
  spent: number
  needed: number
}
