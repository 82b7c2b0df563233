// What the program around a run can see of it and do to it. That program is the command, the testkit or a user's own.
import type { Breach } from '../../envelope.js'
import type { SubstituteModel } from '../../providers/index.js'
import type { Replay } from '../replay/index.js'
import type { JournalRecord, PastStep, RunSpend, Waiting } from '../state/index.js'
import type { RunStore } from '../store/index.js'
import type { Encoded, ValueStore } from '../values/index.js'
import type { Clock } from './clock.js'
import type { Mailbox } from './mailbox.js'
import type { RunView, StepSpec, StreamedText } from './verb.js'

/** Why a run is stopping. `halted` is the runner's own refusal or fault, which is thrown to whoever started the run. */
export type Ending =
  | { status: 'completed'; output: Encoded }
  | { status: 'failed'; error: unknown; causes?: string[] }
  | { status: 'aborted'; breach: Breach }
  /** With `isDue`, it waits for nothing but a process to run it. */
  | { status: 'waiting'; reason: string; waiting: Waiting[]; causes?: string[]; isDue?: boolean }
  | { status: 'interrupted' | 'cancelled'; reason: string }
  | { status: 'halted'; error: unknown }

/** How a run reports to the program around it. */
export interface Listeners {
  /** Called with each new record, once it is on disk. */
  onRecord?: (record: JournalRecord) => void
  /** Called with a model's text as it streams. It is provisional: a call that fails starts again with the next attempt. */
  onDelta?: (delta: StreamedText) => void
}

/** Puts a question to a person at the terminal. Returns nothing if nobody is there. */
export type Prompter = (waiting: Waiting, signal: AbortSignal) => Promise<string | undefined>

/** What the program around a run plugs into it. */
export interface Plugs {
  listeners: Listeners
  prompter?: Prompter
  /** Whether the run ends, rather than wait for a time or a message. */
  park?: boolean
  testHooks?: TestHooks
  /** Records the workspace after a step, if it needs that. Returns the commit. */
  snapshotAfter?: (step: string, kind: string) => Promise<string | undefined>
}

/** A run that this process has open. */
export interface RunHandle extends RunView {
  readonly ending: Ending | undefined
  readonly replay: Pick<Replay, 'served' | 'unasked' | 'drained'>
  readonly store: RunStore
  readonly values: ValueStore
  readonly mailbox: Pick<Mailbox, 'addForTest'>
  /** Called with each step that is about to run. The journal may get its record only later. */
  onStart?: (step: string) => void
  /** Where the run has got to. */
  progress(): RunProgress
  warn(code: string, message: string, step?: string): void
  warnOnce(code: string, message: string, step?: string): void
  /** Calls back, again and again, for as long as the run has been idle for its clock's patience. */
  whileIdle(callback: () => void): void
  stop(ending: Ending): void
}

export interface RunProgress {
  spend: RunSpend
  /** How many steps count against `max_steps`. */
  steps: number
  /** Whether any step will move without a person's help. */
  isBusy: boolean
  /** Whether some step is waiting, and none is running. */
  isOnlyWaiting: boolean
  stepInFlight?: string
  /** The outermost steps that have no result. */
  unfinished: string[]
  /** The step whose failure the flow's own code received, if it has called no step since. */
  lastFailure?: string
}

/** How a test, a rehearsal or a replay alters a run. An ordinary run has none of these. */
export interface TestHooks {
  clock?: Clock
  standIn?: SubstituteModel
  /** A new key has the flow's own files evaluated again, though this process has loaded them before. */
  cacheKey?: string
  /** What every tool returns, without its body being run or approved. */
  toolResult?: (tool: string) => string
  /** Whether the test has messages yet to send. If not, a run that can only wait for one ends `waiting`. */
  willSend?(): boolean
  /** Whether a step that has no recorded result may run. If not, its branch halts. */
  mayRun?(step: HookedStep): boolean
  /** Finished steps to look at again before their recorded results are returned. */
  rerun?: { includes(past: PastStep): boolean; run(step: HookedStep): Promise<void> }
}

/** A step, as a test hook sees it. */
export interface HookedStep extends Pick<StepSpec<unknown, unknown>, 'kind' | 'childrenHoldInput'> {
  id: string
  once: boolean
  input: Encoded
  /** What the journal holds of this step, and of its parent. */
  past?: PastStep
  parentPast?: PastStep
  /** Runs the body with no reservation and no record, and returns its result as the journal would. */
  runBody(): Promise<unknown>
  refuse(error: unknown): Promise<never>
}
