import pRetry from 'p-retry'
import { Breach, NO_SPEND, unconfirmed, type Reservation, type Spend } from '../../envelope.js'
import { StepbookError } from '../../errors.js'
import { runningNow } from '../../pauses.js'
import { afterRunning, endsWithin } from '../../timers.js'
import { depthOf, type Details } from '../state/index.js'
import { encodeThrown, type Encoded } from '../values/index.js'
import { backoffSeconds, retryCount } from './backoff.js'
import type { StepContext, StepSpec } from './options.js'
import { Scope } from './scope.js'

/** How long a failed try and its children have to wind up before the next try begins. */
const GRACE_SECONDS = 1.5

/** Errors that another try cannot mend. */
const FINAL_CODES = new Set(['limit', 'unknown_price', 'unstorable', 'bad_option', 'too_deep'])

/** The runner walks the tree of steps in flight by recursion. */
const MAX_DEPTH = 2000
/** A body is called on its caller's stack, except at every so many levels, so that nested steps cannot overflow it. */
const LEVELS_A_STACK = 100

/** Runs a step's body, each time in a fresh scope, under its timeout, its reservation and its retries. */
export class Tries<Input, Output> {
  /** The number of the latest try, and what it spent. */
  attempt: number
  spend: Spend = NO_SPEND
  /** Whether the latest try was given up on while its body may still have been running. */
  timedOut = false
  /** Whether the body has been called. A try can fail before that, when it is not admitted. */
  hasBegun = false
  /** The scope of the latest try. */
  current?: Scope

  private reservation?: Reservation
  /** The latest body that had a deadline, and so may have outlived its try. */
  private body?: Promise<void>
  private readonly began = runningNow()

  constructor(
    private readonly scope: Scope,
    private readonly spec: StepSpec<Input, Output>,
    private readonly input: Encoded,
    /** Called before each try's body, which waits if this gives a promise. */
    private readonly announce: (reserved: Spend | undefined) => Promise<void> | undefined,
  ) {
    this.attempt = (scope.past?.attempts ?? 0) + 1
  }

  get details(): Details {
    return { ...this.spec.details, ...this.current?.details }
  }

  /** Gives the first success, or throws the last failure. */
  untilSuccess(): Promise<Output> {
    const { past, run } = this.scope
    if (this.spec.limits?.max_seconds !== undefined) run.stopwatch.keepRecording()
    if (!past?.backoff) return this.retrying()
    // An earlier process began this wait, which may be one that a server asked for.
    const { seconds, since } = past.backoff
    const left = Math.min(seconds, seconds - (run.clock.now() - since) / 1000)
    return left > 0 ? run.clock.wait(left, this.scope).then(() => this.retrying()) : this.retrying()
  }

  private retrying(): Promise<Output> {
    let used = this.scope.past?.retriesUsed ?? 0
    const retries = retryCount(this.spec.retries) - used
    if (retries <= 0) return this.tryBody()

    // p-retry would give up on a TypeError, and replace what is not an Error.
    const wrap = (cause: unknown): never => {
      throw new Error('failed', { cause })
    }
    const shouldRetry = ({ error }: { error: Error }): Promise<boolean> => this.prepareRetry(error.cause, ++used)
    return pRetry(() => this.tryBody().catch(wrap), { retries, minTimeout: 0, shouldRetry }).catch((error: unknown) => {
      throw error instanceof Error && 'cause' in error ? error.cause : error
    })
  }

  /** Runs a function as the body would be run, unreserved and unrecorded. Only a result makes it the latest try. */
  async aside<Result>(
    code: (input: Input, context: StepContext) => Result | Promise<Result>,
    mark = '',
  ): Promise<Result> {
    const latest = this.current
    const scope = this.open()
    scope.mark = mark
    let result: Result | undefined
    try {
      return (result = await this.timed(scope, code))
    } finally {
      scope.close()
      if (result === undefined) this.current = latest ?? scope
    }
  }

  /** Journals what a try spent, when a stop leaves its step unfinished. */
  cutShort(error: unknown): void {
    if (this.current?.state === 'working') this.current.state = 'idle'
    if (this.reservation && !this.scope.isSuperseded) this.recordAttempt(error)
  }

  private async tryBody(): Promise<Output> {
    const scope = this.open()
    try {
      const depth = depthOf(scope.id)
      if (depth > MAX_DEPTH) throw tooDeep(this.spec.name)
      if (depth % LEVELS_A_STACK === 0) await Promise.resolve()
      const reservation = (this.reservation = this.spec.admit && (await this.spec.admit(scope)))
      const written = this.announce(reservation?.amount)
      if (written) await written
      if (scope.cancelled) {
        reservation?.settle(NO_SPEND)
        throw scope.cancelled.reason
      }
      this.hasBegun = true
      const output = await this.timed(scope, (input, context) => this.spec.body(input, context, scope))
      scope.close()
      return output
    } catch (error) {
      if (error instanceof Breach) this.scope.run.stop({ status: 'aborted', breach: error })
      // A try that a stop has cut short stays in the tree, with its `onStop` handlers.
      if (!this.scope.cancelled) scope.close()
      scope.cancel(new StepbookError('cancelled', `step ${scope.id} has failed`))
      throw error
    } finally {
      this.spend = this.reservation?.settle(unconfirmed(this.reservation.amount)) ?? NO_SPEND
    }
  }

  private open(): Scope {
    const { run, id, around, past } = this.scope
    this.reservation = undefined
    this.timedOut = false
    this.current = new Scope(run, id, around, this.scope, past)
    this.current.state = 'working'
    return this.current
  }

  private timed<Result>(
    scope: Scope,
    code: (input: Input, context: StepContext) => Result | Promise<Result>,
  ): Result | Promise<Result> {
    const start = (): Result | Promise<Result> =>
      scope.within(() => code(scope.run.values.read(this.input) as Input, contextOf(scope, this.attempt)))
    const deadline = this.deadline()
    if (!deadline) return start()
    if (deadline.seconds <= 0) throw deadline.error()

    return new Promise((resolve, reject) => {
      const cancel = afterRunning(deadline.seconds, () => {
        const error = deadline.error()
        this.timedOut = true
        reject(error)
        scope.cancel(error)
      })
      scope.signal.addEventListener('abort', cancel)
      this.body = new Promise<Result>((settle) => settle(start())).then(resolve, reject).finally(cancel)
    })
  }

  /** Whichever comes first of this try's timeout and the step's `limits.max_seconds`. */
  private deadline(): { seconds: number; error: () => Error } | undefined {
    const { timeoutSeconds = Infinity, limits: { max_seconds = Infinity } = {} } = this.spec
    if (timeoutSeconds === Infinity && max_seconds === Infinity) return undefined
    const { id, past, around } = this.scope
    const spent = (): number => Math.round((past?.seconds ?? 0) * 1000 + runningNow() - this.began) / 1000
    const left = max_seconds - spent()
    return left <= timeoutSeconds
      ? { seconds: left, error: () => around.budget.excess('seconds', { spent: spent(), needed: 0 }) }
      : { seconds: timeoutSeconds, error: () => timeout(id, timeoutSeconds) }
  }

  private async prepareRetry(error: unknown, retry: number): Promise<boolean> {
    const { scope, spec, current } = this
    const isFinal = error instanceof StepbookError && FINAL_CODES.has(error.code)
    const atLeast = isFinal ? false : (spec.retryAfter?.(error) ?? 0)
    if (atLeast === false || scope.cancelled || !current) return false

    await Promise.all([current.grace(GRACE_SECONDS), this.body && endsWithin(GRACE_SECONDS, this.body)])
    if (!scope.around.inCleanUp) await scope.run.replay.drained()
    if (scope.cancelled) return false
    current.superseded = true
    const seconds = backoffSeconds(spec.retries, scope.run.keyOf(scope.id), retry, atLeast)
    this.recordAttempt(error, seconds)
    this.attempt++
    this.reservation = undefined
    this.spend = NO_SPEND
    await scope.run.recorder.durable()
    await scope.run.clock.wait(seconds, scope)
    return true
  }

  private recordAttempt(error: unknown, retry_in_seconds?: number): void {
    const { id, run } = this.scope
    const { attempt, spend, details } = this
    run.starts.writeAll()
    const stored = run.recorder.store(encodeThrown(error))
    run.record(this.scope, { type: 'attempt', id, attempt, error: stored, spend, retry_in_seconds, ...details })
  }
}

function timeout(id: string, seconds: number): StepbookError {
  const error = new StepbookError('timeout', `step ${id} timed out after ${seconds} s. Raise its timeoutSeconds.`)
  return Object.assign(error, { name: 'TimeoutError' })
}

function tooDeep(name: string): StepbookError {
  const advice = 'Use a loop in place of recursion, such as repeatUntil.'
  return new StepbookError('too_deep', `step ${name} is nested more than ${MAX_DEPTH} steps deep. ${advice}`)
}

function contextOf(scope: Scope, attempt: number): StepContext {
  return {
    get key() {
      return scope.run.keyOf(scope.id)
    },
    get signal() {
      return scope.signal
    },
    attempt,
    id: scope.id,
    runId: scope.run.id,
    runFolder: scope.run.folder,
    workspace: scope.around.workspace,
    warn(code: unknown, message: unknown) {
      if (typeof code === 'string' && typeof message === 'string') return scope.warn(code, message)
      throw new StepbookError('bad_option', `step ${scope.id}: warn takes a code and a message, both as text.`)
    },
  }
}
