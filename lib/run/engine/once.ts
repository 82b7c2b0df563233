import { codeOf, messageOf } from '../../errors.js'
import type { OnceCall } from '../state/index.js'
import { encode, type Encoded } from '../values/index.js'
import type { Attempts } from './attempts.js'
import { queueStart, type Step } from './step-records.js'
import { suspend } from './suspend.js'

/** Runs a `once` step. Whether it has already taken effect is decided by the journal, its `recover`, or else a person. */
export class OnceStep<Input, Output> {
  constructor(
    private readonly step: Step<Input, Output>,
    private readonly attempts: Attempts<Input, Output>,
  ) {}

  async run(): Promise<Encoded> {
    const { step, attempts } = this
    const earlier = this.mayHaveRun ? await this.earlierResult() : undefined
    if (earlier) return earlier
    try {
      return encode(await attempts.run(), 'output', step.scope.id)
    } catch (error) {
      if (step.scope.cancelled) throw error
      return this.resultDespite(error)
    }
  }

  private get mayHaveRun(): boolean {
    const { past } = this.step.scope
    // In a fork, a person who retries the step may mean it to take effect a second time.
    if (past?.isCleared) return past.cutOff || !this.ranBeforeFork()
    return Boolean(past?.cutOff) || this.ranElsewhere() !== undefined
  }

  /** The result of the body's earlier run, or nothing if it may now run again. */
  private earlierResult(): Promise<Encoded | undefined> {
    const { past } = this.step.scope
    const elsewhere = past?.isCleared ? undefined : this.ranElsewhere()
    if (elsewhere === undefined) return past?.cutOff ? this.lookUp('was cut off', 'run') : this.recoverQuietly()
    queueStart(this.step, this.attempts)
    return this.askPerson(`it ${elsewhere}`)
  }

  /** Where it may have run already, though this journal has no record of it. */
  private ranElsewhere(): string | undefined {
    if (this.step.run.history.mayHaveLostOnce) return 'may have run on the machine that was lost'
    if (this.ranBeforeFork()) return 'ran in the run that this one was forked from'
    const earlier = this.step.run.keptSteps?.displacedOnceSteps.find((other) => this.isSameCall(other))
    return earlier && `ran as ${earlier.id} before the flow changed`
  }

  /** A fork may take another path, so the same step is one with the same id, or with the same name and input. */
  private ranBeforeFork(): boolean {
    const { run, scope } = this.step
    return run.history.onceBeforeFork.some((other) => other.id === scope.id || this.isSameCall(other))
  }

  private isSameCall(other: OnceCall): boolean {
    const { run, spec, input } = this.step
    const hashOf = (value: Encoded): string => run.fingerprint(run.values.read(value))
    return other.name === spec.name && hashOf({ json: other.input }) === hashOf(input)
  }

  /** The result of a body that failed and yet took effect. If it did not, this throws the failure. */
  private async resultDespite(error: unknown): Promise<Encoded> {
    const { step, attempts } = this
    const isUnstorable = codeOf(error) === 'unstorable' && attempts.frame?.scope.cancelled === undefined
    if (attempts.timedOut || isUnstorable) {
      return (await this.lookUp(`ended without a result (${messageOf(error)})`, 'ask')) ?? step.scope.halt()
    }
    // A request may take effect and still fail, as when its reply is lost.
    const found = attempts.hasBegun ? await this.recoverQuietly() : undefined
    if (found) return found
    throw error
  }

  /** The step's result, if it has a `recover` and that finds its effect. */
  private async recover(): Promise<Encoded | undefined> {
    const { run, scope, spec } = this.step
    if (typeof spec.once !== 'object') return undefined
    const { recover } = spec.once
    const found = await this.attempts.runUnrecorded((input, context) => recover(input, context), run.newMark('recover'))
    return found === undefined ? undefined : encode(found, 'output', scope.id)
  }

  /** The same, where a person has decided or will decide, so that a `recover` which fails changes nothing. */
  private recoverQuietly(): Promise<Encoded | undefined> {
    return this.recover().catch(() => undefined)
  }

  /**
   * Finds out by `recover`, or else waits for a person. A body that this process abandoned may still take effect, so
   * "not found" is enough to run it again only after a resume.
   */
  private async lookUp(what: string, ifNotFound: 'run' | 'ask'): Promise<Encoded | undefined> {
    let why = `it ${what}, and may or may not have taken effect`
    if (typeof this.step.spec.once === 'object') {
      try {
        const found = await this.recover()
        if (found || ifNotFound === 'run') return found
        why = `it ${what}, and recover has not found its effect so far`
      } catch (error) {
        why = `it ${what}, and recover failed: ${messageOf(error)}`
      }
    }
    return this.askPerson(why)
  }

  /** The decision comes with a resume, so this process never continues the step. */
  private async askPerson(why: string): Promise<never> {
    const { run, scope } = this.step
    const message = `This step is marked once, so it runs again only if you retry it: ${why}.`
    await suspend(run, scope, { key: { kind: 'decision', message } })
    return scope.halt()
  }
}
