/** An error that Stepbook raised. Branch on `code`, which is stable; the message is for people. */
export class StepbookError extends Error {
  override name = 'StepbookError'

  constructor(
    readonly code: string,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options)
  }
}

/**
 * A request was rejected, and the run is unchanged: bad usage, envelope, key, lock, journal or changed step. Exit 2.
 */
export class Refusal extends StepbookError {
  override name = 'Refusal'
}

/** The message of anything that was thrown. */
export function messageOf(thrown: unknown): string {
  if (typeof thrown !== 'object' || thrown === null) return String(thrown)
  if ('message' in thrown && typeof thrown.message === 'string') return thrown.message
  return Object.prototype.toString.call(thrown)
}

/** The `code` of anything that was thrown, such as `ENOENT`. */
export function codeOf(thrown: unknown): string | undefined {
  if (typeof thrown !== 'object' || thrown === null || !('code' in thrown)) return undefined
  return typeof thrown.code === 'string' ? thrown.code : undefined
}
