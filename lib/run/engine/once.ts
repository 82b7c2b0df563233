import { codeOf, messageOf } from '../../errors.js'
import { encode, type Encoded } from '../values/index.js'
import type { Tries } from './attempts.js'
import type { StepSpec } from './options.js'
import type { Scope } from './scope.js'

/** Finds out whether a `once` step has taken effect: from the journal, from its `recover`, or else from a person. */
export class Once<Input, Output> {
  constructor(
    private readonly scope: Scope,
    private readonly spec: StepSpec<Input, Output>,
    private readonly input: Encoded,
    private readonly tries: Tries<Input, Output>,
  ) {}

  get wasCutOff(): boolean {
    return this.scope.past?.cutOff ?? false
  }

  /** Whether its body has run before. In a fork, a person who retries it may mean it to take effect a second time. */
  get mayHaveRun(): boolean {
    return this.wasCutOff || (Boolean(this.scope.past?.isCleared) && !this.wouldRepeatOriginal())
  }

  /** Where it may have run already, though this journal has no record of it. */
  ranElsewhere(): string | undefined {
    const { past, run } = this.scope
    if (past?.isCleared) return undefined
    if (run.history.mayHaveLostOnce) return 'may have run on the machine that was lost'
    return this.wouldRepeatOriginal() ? 'ran in the run that this one was forked from' : undefined
  }

  /** The result of the body's earlier run, or nothing if it may now run again. */
  earlierResult(): Promise<Encoded | undefined> {
    return this.wasCutOff ? this.lookUp('was cut off', 'run') : this.foundEffect()
  }

  /** The result of a body that failed and yet took effect. If it did not, this throws the failure. */
  async resultDespite(error: unknown): Promise<Encoded> {
    const { scope, tries } = this
    const isUnstorable = codeOf(error) === 'unstorable' && tries.current?.cancelled === undefined
    if (tries.timedOut || isUnstorable) {
      return (await this.lookUp(`ended without a result (${messageOf(error)})`, 'wait')) ?? scope.halt()
    }
    // A request may take effect and still fail, as when its reply is lost.
    const found = tries.hasBegun ? await this.foundEffect() : undefined
    if (found) return found
    throw error
  }

  /** A fork may take another path, so the same step is one with the same id, or the same name and input. */
  private wouldRepeatOriginal(): boolean {
    const { scope, spec } = this
    const { run } = scope
    const print = (input: Encoded): string => run.fingerprint(run.values.read(input))
    return run.history.onceBeforeFork.some(
      ({ id, name, input }) => id === scope.id || (name === spec.name && print({ json: input }) === print(this.input)),
    )
  }

  /** The step's result, if it has a `recover` and that finds its effect. */
  private async recover(): Promise<Encoded | undefined> {
    const { scope, spec, tries } = this
    if (typeof spec.once !== 'object') return undefined
    const found = await tries.aside(spec.once.recover, scope.run.newMark('recover'))
    return found === undefined ? undefined : encode(found, 'output', scope.id)
  }

  /** The same, where a person has decided or will, so that a `recover` which fails changes nothing. */
  private foundEffect(): Promise<Encoded | undefined> {
    return this.recover().catch(() => undefined)
  }

  /**
   * Settles the doubt by `recover`, or else by waiting for a person. A body that this process gave up on may take
   * effect yet, so "it did not" is enough to run it again only after a resume.
   */
  private async lookUp(what: string, ifNotFound: 'run' | 'wait'): Promise<Encoded | undefined> {
    const { scope, spec } = this
    let why = `it ${what}, and may or may not have taken effect`
    if (typeof spec.once === 'object') {
      try {
        const found = await this.recover()
        if (found || ifNotFound === 'run') return found
        why = `it ${what}, and recover has not found its effect so far`
      } catch (error) {
        why = `it ${what}, and recover failed: ${messageOf(error)}`
      }
    }
    return scope.park({ kind: 'decision', message: `This once step is not repeated on a guess: ${why}.` })
  }
}
