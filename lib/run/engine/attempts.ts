import { amountSchema, Breach, NO_SPEND, type Amount, type Spend } from '../../envelope.js'
import { StepbookError } from '../../errors.js'
import { runningNow } from '../../pauses.js'
import { afterRunning, endsWithin } from '../../timers.js'
import { depthOf, type Details } from '../state/index.js'
import { Frame } from './frame.js'
import { chargeLate, Ledger } from './ledger.js'
import { checkOptions, type StepContext } from './options.js'
import { Scope } from './scope.js'
import { queueStart, recordAttempt, type Step } from './step-records.js'
import type { StepHandle } from './verb.js'

/** How long a failed attempt and its children have to wind down before the next attempt begins. */
const GRACE_SECONDS = 1.5
/** The runner walks the tree of steps in flight by recursion. */
const MAX_DEPTH = 2000
/** A body is called on its caller's stack, except once in so many levels, so that nested steps cannot overflow it. */
const LEVELS_PER_STACK = 100

type Code<Input, Result> = (input: Input, context: StepContext, step: StepHandle) => Result | Promise<Result>

/** Runs a step's body one attempt at a time, each in a frame of its own, under its reservation and its timeout. */
export class Attempts<Input, Output> {
  /** The number of the latest attempt, and what it spent. */
  number: number
  spend: Spend = NO_SPEND
  /** Whether the latest attempt was abandoned while its body may still have been running. */
  timedOut = false
  /** Whether the body has been called. An attempt can fail before that, when it is not admitted. */
  hasBegun = false
  /** The frame of the latest attempt. */
  frame?: Frame

  /** What the latest attempt has reserved and charged, if it has done either. */
  private ledger?: Ledger
  /** The frame of the attempt that is in progress. */
  private unsettled?: Frame
  /** The latest body that had a deadline, and so may have outlived its attempt. */
  private timedBody?: Promise<void>
  private readonly began = runningNow()

  constructor(private readonly step: Step<Input, Output>) {
    this.number = (step.scope.past?.attempts ?? 0) + 1
    if (step.spec.limits?.max_seconds !== undefined) step.run.caps.stopwatch.keepRecording()
  }

  get details(): Details {
    return { ...this.step.spec.details, ...this.frame?.details }
  }

  /** For how long this process has been running the step, over all of its attempts. */
  get ms(): number {
    return Math.max(0, Math.round(runningNow() - this.began))
  }

  /** Makes one attempt. */
  async run(): Promise<Output> {
    const { run, spec } = this.step
    const frame = (this.unsettled = this.newFrame())
    const { scope } = frame
    let isCutShort = false
    try {
      const depth = depthOf(scope.id)
      if (depth > MAX_DEPTH) throw tooDeep(spec.name)
      if (depth % LEVELS_PER_STACK === 0) await Promise.resolve()

      if (spec.admit) Ledger.noteReservationIn(scope)
      const reservation = spec.admit && (await spec.admit(frame))
      if (reservation) this.ledger = new Ledger(run, this.step.scope, reservation)
      // A first attempt with nothing to admit has had its start queued already.
      if (spec.admit || this.number > (scope.past?.attempts ?? 0) + 1) queueStart(this.step, this, reservation?.amount)
      if (reservation || spec.once || spec.durable) {
        run.recorder.starts.write(this.step.scope)
        await run.recorder.durable()
      }
      if (scope.cancelled) {
        reservation?.settle(NO_SPEND)
        throw scope.cancelled.reason
      }

      this.hasBegun = true
      const output = await this.call(frame, spec.body)
      scope.transition('finish')
      return output
    } catch (error) {
      isCutShort = scope.cancelled !== undefined
      if (error instanceof Breach) run.stop({ status: 'aborted', breach: error })
      // An attempt that a stop has cut short stays in the tree, with its `onStop` handlers.
      if (!this.step.scope.cancelled) scope.transition('finish')
      scope.cancel(new StepbookError('cancelled', `step ${scope.id} has failed`))
      throw error
    } finally {
      this.spend = this.ledger?.settle(isCutShort) ?? NO_SPEND
      this.unsettled = undefined
    }
  }

  /** Runs code as the body would be run, with no reservation and no record. Only a result makes it the latest attempt. */
  async runUnrecorded<Result>(code: Code<Input, Result>, mark?: string): Promise<Result> {
    const latest = this.frame
    const frame = this.newFrame(mark)
    let result: Result | undefined
    try {
      return (result = await this.call(frame, code))
    } finally {
      frame.scope.transition('finish')
      if (result === undefined) this.frame = latest ?? frame
    }
  }

  /** Waits a little for what the failed attempt has left running. */
  async windDown(): Promise<void> {
    await Promise.all([
      this.frame?.scope.windDown(GRACE_SECONDS),
      this.timedBody && endsWithin(GRACE_SECONDS, this.timedBody),
    ])
  }

  /** Records the failed attempt, and makes way for the next. */
  prepareRetry(error: unknown, inSeconds: number): void {
    this.frame?.scope.supersede()
    recordAttempt(this.step, this, error, inSeconds)
    this.ledger = undefined
    this.number++
    this.spend = NO_SPEND
  }

  /** Records what the attempt spent, when a stop leaves its step unfinished. */
  cutShort(error: unknown): void {
    this.frame?.scope.transition('halt')
    if (this.ledger && !this.step.scope.isSuperseded) recordAttempt(this.step, this, error)
  }

  private newFrame(mark?: string): Frame {
    const { run, scope: parent } = this.step
    const scope = new Scope(parent.id, parent.inherited, parent, parent.past)
    scope.transition('start')
    this.timedOut = false
    return (this.frame = new Frame(run, scope, mark))
  }

  /** Calls code in a frame with a fresh copy of the input, and abandons it when its time is up. */
  private call<Result>(frame: Frame, code: Code<Input, Result>): Result | Promise<Result> {
    const { run, input } = this.step
    const start = (): Result | Promise<Result> =>
      frame.call(() =>
        code(
          run.values.read(input) as Input,
          contextOf(frame, this.number, (amount) => this.charge(frame, amount)),
          frame,
        ),
      )
    const deadline = this.deadline()
    if (!deadline) return start()
    if (deadline.seconds <= 0) throw deadline.error()

    return new Promise((resolve, reject) => {
      const cancel = afterRunning(deadline.seconds, () => {
        const error = deadline.error()
        this.timedOut = true
        reject(error)
        frame.scope.cancel(error)
      })
      frame.signal.addEventListener('abort', cancel)
      this.timedBody = new Promise<Result>((settle) => settle(start())).then(resolve, reject).finally(cancel)
    })
  }

  private charge(frame: Frame, amount: Amount): Promise<void> {
    const { run, scope } = this.step
    checkOptions(amountSchema, amount ?? null, `the charge of step ${scope.id}`)
    const excess =
      frame === this.unsettled
        ? (this.ledger ??= new Ledger(run, scope)).charge(amount)
        : chargeLate(run, scope, amount)
    if (excess instanceof Breach) return frame.refuse(excess)
    if (excess) throw excess
    const { shared } = scope.inherited.budget
    if (!shared || !amount.usd) return run.recorder.durable()
    return shared.breachAfterCharge(scope.id).then((breach) => (breach ? frame.refuse(breach) : run.recorder.durable()))
  }

  /** Whichever comes first of this attempt's timeout and the step's `limits.max_seconds`. */
  private deadline(): { seconds: number; error: () => Error } | undefined {
    const { timeoutSeconds = Infinity, limits: { max_seconds = Infinity } = {} } = this.step.spec
    if (timeoutSeconds === Infinity && max_seconds === Infinity) return undefined
    const { id, past, inherited } = this.step.scope
    const spent = (): number => Math.round((past?.seconds ?? 0) * 1000 + this.ms) / 1000
    const left = max_seconds - spent()
    return left <= timeoutSeconds
      ? { seconds: left, error: () => inherited.budget.excess('seconds', { spent: spent(), needed: 0 }) }
      : { seconds: timeoutSeconds, error: () => timeout(id, timeoutSeconds) }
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

function contextOf(frame: Frame, attempt: number, charge: StepContext['charge']): StepContext {
  const { run, id } = frame
  return {
    get key() {
      return run.keyOf(id)
    },
    get signal() {
      return frame.signal
    },
    attempt,
    id,
    runId: run.id,
    get runFolder() {
      return run.folder
    },
    workspace: frame.inherited.workspace,
    warn(code: unknown, message: unknown) {
      if (typeof code === 'string' && typeof message === 'string') return frame.warn(code, message)
      throw new StepbookError('bad_option', `step ${id}: warn takes a code and a message, both as text.`)
    },
    summarize(line: unknown) {
      if (typeof line === 'string') return frame.annotate({ summary: line.toWellFormed() })
      throw new StepbookError('bad_option', `step ${id}: summarize takes text.`)
    },
    charge,
  }
}
