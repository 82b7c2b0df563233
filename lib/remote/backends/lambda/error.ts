import { StepbookError } from '../../../errors.js'

/**
 * Whether a failed request can be retried. `later`: it had no effect, and may be sent again. `unknown`: it may have
 * taken effect. `refused`: it had no effect, and would fail again.
 */
export type RetryClass = 'later' | 'unknown' | 'refused'

export class LambdaError extends StepbookError {
  constructor(
    message: string,
    readonly retryClass: RetryClass,
    /** The API's own code. An answer from something in front of it has none. */
    readonly apiCode?: string,
    readonly retryAfterSeconds = 0,
  ) {
    super('lambda_api', message)
  }
}
