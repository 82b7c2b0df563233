import { ModelError, type PricedModel } from '../providers/index.js'
import type { StepHandle } from '../run/index.js'

/**
 * Which model each attempt of one call goes to. It goes down the list without waiting. Once every model has failed, a
 * retry starts from the top, if any of those failures might pass.
 */
export class ModelOrder {
  /** The failures since the top of the list, one for each model. */
  private readonly failures: ModelError[] = []
  private count = 1

  /** The model for the attempt that is about to begin. */
  next(models: readonly PricedModel[], step: StepHandle): PricedModel {
    this.count = models.length
    const [priced, failure] = [models[this.failures.length], this.failures.at(-1)]
    if (!priced) throw new Error('no model is left to call')
    const { name } = priced.model
    if (failure)
      step.warnOnce('model_fallback', `A call fell back to ${name}. ${failure.message}`, `${name} ${failure.code}`)
    return priced
  }

  fallBack(error: unknown): boolean {
    return error instanceof ModelError && this.failures.push(error) < this.count
  }

  retryAfter(error: unknown): number | false {
    const waits = this.failures
      .splice(0)
      .flatMap(({ failure }) => (failure.transient ? (failure.retryAfterSeconds ?? 0) : []))
    return error instanceof ModelError && waits.length > 0 && Math.min(...waits)
  }
}
