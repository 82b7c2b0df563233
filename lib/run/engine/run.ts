import { Breach, Budget, NO_SPEND, type Envelope } from '../../envelope.js'
import { messageOf } from '../../errors.js'
import { sha256 } from '../../formats/digest.js'
import { maskText } from '../../formats/secrets.js'
import type { Snapshots } from '../../git/index.js'
import type { Recovered } from '../../journal.js'
import { pausesKnown } from '../../pauses.js'
import type { Delta, Models } from '../../providers/index.js'
import { afterRunning } from '../../timers.js'
import { Replay } from '../replay/index.js'
import {
  auxiliaryMark,
  ROOT,
  type Entry,
  type History,
  type JournalRecord,
  type RunEntry,
  type RunSpend,
  type Settings,
  type Waiting,
} from '../state/index.js'
import type { Lock, ValueStore } from '../store/index.js'
import { fingerprinter, type Encoded } from '../values/index.js'
import { Failures } from './failures.js'
import { Recorder } from './recorder.js'
import { Scope } from './scope.js'
import { StartBuffer } from './start-buffer.js'
import { Stopwatch } from './stopwatch.js'
import { WALL_CLOCK, type Clock, type TestHooks } from './test-hooks.js'

/** Why a run is stopping. `halted` is the runner's own refusal or fault, which is thrown to whoever started the run. */
export type Ending =
  | { status: 'completed'; output: Encoded }
  | { status: 'failed'; error: unknown; causes?: string[] }
  | { status: 'aborted'; breach: Breach }
  | { status: 'waiting'; waiting: Waiting[]; causes?: string[] }
  | { status: 'interrupted'; reason: string }
  | { status: 'halted'; error: unknown }

/** How a run talks to the program around it. */
export interface Listeners {
  /** Called with each new record, once it is on disk. */
  onRecord?: (record: JournalRecord) => void
  /** Called with a model's text as it streams. It is provisional: a call that fails starts again with the next attempt. */
  onDelta?: (delta: Delta & { step: string; attempt: number }) => void
}

/** Puts a question to a person who is there. It gives nothing if none is any longer. */
export type Prompter = (waiting: Waiting, signal: AbortSignal) => Promise<string | undefined>

interface RunParts {
  header: RunEntry
  settings: Settings
  /** The settings of earlier processes. */
  earlier: Settings[]
  folder: string
  lock: Lock
  recovered: Recovered
  values: ValueStore
  history: History
  models: Models
  /** The `run` or `resume` record, and any warnings to follow it. */
  opening: Entry[]
  listeners: Listeners
  prompter?: Prompter
  director?: TestHooks
  snapshots?: Snapshots
}

/** One process's turn at a run: what all of its steps share. */
export class Run {
  readonly id: string
  readonly folder: string
  readonly settings: Settings
  readonly earlier: readonly Settings[]
  readonly envelope: Envelope
  readonly history: History
  readonly models: Models
  readonly prompter: Prompter | undefined
  readonly director: TestHooks
  readonly clock: Clock
  readonly snapshots: Snapshots | undefined
  /** The `seq` of the latest result in the journal, and of the latest that the flow has been given. */
  readonly order: { latestRecorded: number; latestGiven: number }
  readonly values: ValueStore
  readonly recorder: Recorder
  readonly starts: StartBuffer
  readonly replay: Replay
  readonly budget: Budget
  readonly root: Scope
  readonly failures = new Failures()
  // A replay writes nothing, so that one which is refused leaves the journal as it was.
  readonly stopwatch = new Stopwatch((entry) => this.recorder.hasWritten && this.recorder.write(entry))
  /** Compares values across a move to other folders. */
  readonly fingerprint: (value: unknown) => string
  /** Resolves when the run is first told to stop. */
  readonly stopped: Promise<Ending>
  /** Is told of each step that is about to run. The journal may hear of it only later, or only of its result. */
  onStart?: (step: string) => void
  ending?: Ending
  /** The step that was in flight then. */
  stoppedAt?: string

  private readonly nonce: string
  private readonly listeners: Listeners
  private readonly warned = new Set<string>()
  private readonly attachments = new Map<unknown, object>()
  private marks = 0
  private resolveStopped?: (ending: Ending) => void

  constructor(parts: RunParts) {
    const { header, settings, folder, lock, history } = parts
    this.id = header.id
    this.nonce = header.nonce
    this.folder = folder
    this.settings = settings
    this.earlier = parts.earlier
    this.envelope = settings.envelope
    this.history = history
    this.models = parts.models
    this.prompter = parts.prompter
    this.listeners = parts.listeners
    this.director = parts.director ?? {}
    this.clock = this.director.clock ?? WALL_CLOCK
    this.snapshots = parts.snapshots
    this.order = { latestRecorded: history.latestResult, latestGiven: 0 }
    this.fingerprint = fingerprinter([settings, ...parts.earlier])
    this.stopped = new Promise((resolve) => (this.resolveStopped = resolve))

    this.values = parts.values
    this.recorder = new Recorder(folder, lock, parts.recovered, this.values, parts.opening, {
      onRecord: (record) => this.notify('onRecord', () => this.listeners.onRecord?.(structuredClone(record))),
      beforeWrite: () => this.stopwatch.beforeRecord(),
      onFault: (error) => this.stop({ status: 'halted', error }),
    })
    this.starts = new StartBuffer(
      (scope, entry) => this.record(scope, entry),
      () => this.replay.isDrained,
    )
    this.replay = new Replay(history, {
      isRerun: (step) => this.director.rerun?.includes(step) ?? false,
      onDrained: () => {
        this.recorder.open()
        return this.recorder.durable()
      },
      onOutOfOrder: ({ id }) => {
        const advice = 'If the flow races branches that await slow things outside steps, give each a parent step.'
        this.warnOnce('replay_order', `Step ${id} was replayed later than it ran. ${advice}`, id)
      },
    })
    this.budget = new Budget(this.envelope, { spent: history.root.spent, steps: history.root.steps })
    const around = {
      budget: this.budget,
      workspace: settings.workspace,
      sandbox: [],
      mayRepeat: false,
      inCleanUp: false,
    }
    this.root = new Scope(this, ROOT, around)
    lock.keepAlive((error) => this.recorder.fail(error))
  }

  get spend(): RunSpend {
    return { ...this.budget.committed, seconds: this.seconds }
  }

  private get seconds(): number {
    return Math.round((this.history.root.seconds + this.stopwatch.seconds) * 1000) / 1000
  }

  /** The idempotency key of a step. */
  keyOf(step: string): string {
    return sha256(`${this.id}\n${this.nonce}\n${step}`).slice(0, 32)
  }

  /** A mark that no other `onStop` handler or `recover` of this run has had. */
  newMark(kind: 'stop' | 'recover'): string {
    return auxiliaryMark(kind, `${this.history.segments + 1}.${++this.marks}`)
  }

  /** The run's one instance of a class, for a layer that has state of its own. */
  attached<Instance extends object>(Class: new (run: Run) => Instance): Instance {
    const known = this.attachments.get(Class)
    const instance = known instanceof Class ? known : new Class(this)
    this.attachments.set(Class, instance)
    return instance
  }

  /** Journals a record of this step. It is remembered too if a retry may look for it. */
  record(scope: Scope, entry: Entry): void {
    const record = this.recorder.write(entry)
    if (record?.type === 'step') this.order.latestRecorded = record.seq
    if (record && scope.around.mayRepeat) this.history.apply(record)
  }

  warn(code: string, message: string, step?: string): void {
    this.recorder.warn({ type: 'warn', code, message: maskText(message).toWellFormed(), id: step || undefined })
  }

  /** Warns unless this process has already done so on this subject. */
  warnOnce(code: string, message: string, step?: string, subject = ''): void {
    if (this.warned.has(`${code} ${subject}`)) return
    this.warned.add(`${code} ${subject}`)
    this.warn(code, message, step)
  }

  stream(delta: Delta & { step: string; attempt: number }): void {
    this.notify('onDelta', () => this.listeners.onDelta?.(delta))
  }

  /** Aborts the run now if it is past a cap, and later when its time is up. */
  enforceCaps(): void {
    this.checkSpend()
    this.checkClock()
    const { max_seconds } = this.envelope
    if (max_seconds === undefined || this.ending) return
    this.stopwatch.keepRecording()
    const cancel = afterRunning(
      max_seconds - this.seconds + 0.001,
      () => void pausesKnown().then(() => this.enforceCaps()),
    )
    this.root.signal.addEventListener('abort', cancel)
  }

  /** Aborts the run if a provider has reported more than a cap allows. */
  checkSpend(step?: string): void {
    const excess = this.budget.excessOver(NO_SPEND, step)
    if (excess instanceof Breach) this.stop({ status: 'aborted', breach: excess })
  }

  checkClock(): void {
    const { max_seconds } = this.envelope
    if (max_seconds === undefined || this.seconds < max_seconds) return
    const breach = this.budget.excess('seconds', { spent: this.seconds, needed: 0 }, this.root.innermost)
    if (breach instanceof Breach) this.stop({ status: 'aborted', breach })
  }

  /** Lets no further step start, and signals those in flight. The first ending stands, unless a breach follows success. */
  stop(ending: Ending): void {
    if (this.ending?.status === 'completed' && ending.status === 'aborted') this.ending = ending
    if (this.ending) return
    this.ending = ending
    this.stoppedAt = this.root.innermost
    this.replay.stop()
    this.stopwatch.stop()
    this.root.cancel(new DOMException(`the run is ${ending.status}`, 'AbortError'))
    this.resolveStopped?.(ending)
  }

  /** A fault in the program's listener must not cost the run its work. */
  private notify(listener: keyof Listeners, call: () => unknown): void {
    if (!this.listeners[listener]) return
    const warn = (error: unknown): void =>
      this.warnOnce('listener_failed', `${listener} threw: ${messageOf(error)}`, undefined, listener)
    try {
      const result = call()
      // An async listener's rejection would otherwise end the process, with every run in it.
      if (result instanceof Promise) result.catch(warn)
    } catch (error) {
      warn(error)
    }
  }
}
