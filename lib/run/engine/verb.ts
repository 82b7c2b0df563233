// All that a verb, such as `sleep`, `ask` or `agent`, knows of the engine: it passes a `StepSpec` to `runStep`, and its
// body is handed a `StepHandle`. The body also gets the public `StepContext`, to pass on to the user's functions.
import type { Budget, Reservation, SandboxSettings } from '../../envelope.js'
import type { Delta, Models } from '../../providers/index.js'
import type { Details, History, PastStep, Settings, Waiting } from '../state/index.js'
import type { RunStore } from '../store/index.js'
import type { ValueStore } from '../values/index.js'
import type { Delivery } from './mailbox.js'
import type { StepContext, StepOptions } from './options.js'

/** A step as a verb describes it: the options of `step()`, and a few more. */
export interface StepSpec<Input, Output> extends Omit<StepOptions<Input, Output>, 'reserve'> {
  name: string
  /** Written to the journal. state/kinds.ts holds the rules for each kind. */
  kind: string
  input: Input
  body: (input: Input, context: StepContext, step: StepHandle) => Output | Promise<Output>
  /** Fields for all of this step's records. */
  details?: Details
  /** Whether its `start` record must be on disk before its body runs. `once` and a reservation imply that. */
  durable?: boolean
  /**
   * Runs before each attempt's `start` record, so it may annotate that, and may reserve spend. What the body does not
   * settle of a reservation is spent in full.
   */
  admit?(step: StepHandle): Reservation | undefined | Promise<Reservation | undefined>
  /** The least time to wait before retrying after this error, or false for no retry. By default, 0. */
  retryAfter?(error: unknown): number | false
  /** Whether the next attempt has something else to try after this error. It then starts at once, and is no retry. */
  fallBack?: (error: unknown) => boolean
  /**
   * What a model call sent. It joins the input in the result's record, as `request`. A resume does not compare it, so
   * it may depend on what the journal already holds.
   */
  request?(): unknown
  /**
   * For a call from another SDK or program, which need not repeat itself: returns the record that it does repeat. With
   * none, the step takes an id that has no record. A replay neither waits for such a call nor misses it.
   */
  recordOf?(): PastStep | undefined
  /** Lets an unfinished step resume with another input, because each child checks its own. `mapSteps` does so. */
  childrenHoldInput?: boolean
  /** Whether a record with another input must not stand for it, even under `onChanged: 'keep'`. An approval is so. */
  isNeverKept?: boolean
  /** Called with the step's id, whether it runs or is replayed. */
  onId?(id: string): void
  /** Called just as a success is recorded. Returns more fields for that record. */
  onSuccess?: () => Details
  /** Whether the body receives an `--answer` through `suspend`. Otherwise an answer becomes the step's result. */
  readsAnswer?: boolean
}

/** The step that is running. At the top of a flow it stands for the flow itself, and its id is empty. */
export interface StepHandle {
  readonly id: string
  readonly run: RunView
  readonly inherited: InheritedContext
  /** What the journal held of this step when it was called. */
  readonly past: PastStep | undefined
  /** Aborted when the step times out, its parent fails, or the run stops. */
  readonly signal: AbortSignal
  /** Whether the step has returned, or has been cancelled. */
  readonly isOver: boolean
  /** Whether this is a model call, whose reservation covers the request that its model sends. */
  readonly isModelCall: boolean
  /** Like `Date.now()`, on a clock that a test can skip forward. */
  now(): number
  /** Adds fields to the records of this attempt. */
  annotate(details: Details): void
  warn(code: string, message: string): void
  /** Warns, unless this process has already warned with this code and subject. */
  warnOnce(code: string, message: string, subject?: string): void
  /**
   * The one way to wait. Returns an answer if one comes first, and nothing when the time is up. It journals nothing, and
   * may be called in a loop. A wait for a time rejects if the step is cancelled.
   */
  suspend(until: Suspension): Promise<Answer | undefined>
  /**
   * Takes an answer for good: the step must return at once, and its record then holds it. Returns false for a message
   * that another step has taken meanwhile, or that this one must leave since it has lost a race.
   */
  accept(answer: Answer): boolean
  /** Journals an answer with a warning, so that no step is offered it again. */
  reject(answer: Answer, code: string, message: string): void
  /** The record that a child with this name and input would be given, if it were called now. */
  recordFor(name: string, input: unknown): PastStep | undefined
  /** Stops the whole run with an error that the flow cannot catch, or aborts it with a `Breach`. It stays resumable. */
  refuse(error: unknown): Promise<never>
}

/** What a step passes down to all the steps inside it. */
export interface InheritedContext {
  readonly budget: Budget
  readonly workspace: string
  /** The `sandbox` option of each enclosing step that has one, outermost first, with that step's workspace. */
  readonly sandbox: readonly { settings: SandboxSettings; workspace: string }[]
  /** The variables that enclosing steps give to commands. */
  readonly env?: Record<string, string>
  /** Whether an enclosing step may be retried, and would then look for these results. */
  readonly mayRepeat: boolean
  /** Whether this is inside an `onStop` handler. */
  readonly inCleanUp: boolean
}

/** What ends a wait. */
export interface Suspension {
  /** A time, as `now()` counts it. Default: never. */
  wakesAt?: number
  /** What else can wake the step: a message, or a person. The run ends `waiting` for a person once nothing else can move. */
  key?: Omit<Waiting, 'id' | 'wakes_at'>
  /** Whether it is too short to park the run for. */
  isBrief?: boolean
}

/** What wakes a step, with the time it was given: a value, or a line that a person typed. `item` is from the inbox. */
export type Answer = { at: number; item?: Delivery } & ({ value: unknown } | { text: string })

/** What all the steps of a run share. */
export interface RunView {
  readonly id: string
  /** A folder on this machine that is the run's own, for files such as logs. */
  readonly folder: string
  readonly store: Pick<RunStore, 'location' | 'url'>
  readonly settings: Settings
  /** The settings that earlier processes ran it with. */
  readonly earlierSettings: readonly Settings[]
  readonly history: History
  readonly values: Pick<ValueStore, 'read' | 'recorded'>
  readonly models: Models
  /** Aborted when the run stops. */
  readonly signal: AbortSignal
  /** Resolves once the run has stopped and its journal is closed, so that nothing more can be recorded. */
  readonly closed: Promise<void>
  /** A hash that stays the same when the run moves to other folders. */
  readonly fingerprint: (value: unknown) => string
  /** Whether this is a test, a rehearsal or a replay. */
  readonly isTest: boolean
  /** Whether finished steps stand though the flow has changed, as under `onChanged: 'keep'`. */
  readonly keepsChangedSteps: boolean
  /** Set by a rehearsal: what every tool returns, without its body being run or approved. */
  readonly fakeToolResult: ((tool: string) => string) | undefined
  /** The run's one instance of a class, for a verb that keeps state between its steps. */
  shared<Instance extends object>(Class: new (run: RunView) => Instance): Instance
  /** Passes on a model's text as it arrives. */
  stream(delta: StreamedText): void
  /** Aborts the run if what has been spent is already over a cap. */
  checkSpend(step: string): void
  /** Lets one error stand for others that will not be thrown, so that a resume retries their steps too. */
  mergeFailures(error: unknown, others: readonly unknown[]): void
  /** Stops the run with an error that the flow cannot catch. */
  refuse(error: unknown): void
}

/** A piece of a model's reply, with the attempt that it belongs to. */
export type StreamedText = Delta & { step: string; attempt: number }
