import { Breach, Budget, SharedBudget } from '../../envelope.js'
import { messageOf } from '../../errors.js'
import { sha256 } from '../../formats/digest.js'
import { maskText } from '../../formats/secrets.js'
import { never } from '../../timers.js'
import type { Models } from '../../providers/index.js'
import { Replay } from '../replay/index.js'
import {
  auxiliaryMark,
  ROOT,
  type Entry,
  type History,
  type OnChanged,
  type RunEntry,
  type Settings,
  type WarnEntry,
} from '../state/index.js'
import type { LockedRun, RunStore } from '../store/index.js'
import { fingerprinter, type ValueStore } from '../values/index.js'
import { Caps, Stopwatch } from './caps.js'
import { WALL_CLOCK, type Clock } from './clock.js'
import { Failures, Unawaited } from './failures.js'
import type { Ending, Listeners, Plugs, RunHandle, RunProgress, TestHooks } from './host.js'
import { KeptSteps } from './kept-steps.js'
import type { Delivery, Mailbox } from './mailbox.js'
import { Recorder } from './recorder.js'
import { Scope } from './scope.js'
import { SuspendedSteps } from './suspended-steps.js'
import type { StreamedText } from './verb.js'

const IDLE_CHECK_MS = 20

/** What a run is opened with. */
export interface RunParts {
  header: RunEntry
  settings: Settings
  earlierSettings: Settings[]
  history: History
  models: Models
  /** The first records to write: `run` or `resume`, and any warnings. */
  entries: Entry[]
  onChanged?: OnChanged
}

/** Where a run is kept. */
interface Place {
  store: RunStore
  locked: LockedRun
  mailbox: Mailbox
}

/** A run while this process has it open. Only the engine and the lifecycle see it whole. */
export class Run implements RunHandle {
  readonly id: string
  private readonly locked: LockedRun
  readonly store: RunStore
  readonly settings: Settings
  readonly earlierSettings: readonly Settings[]
  readonly history: History
  readonly values: ValueStore
  readonly models: Models
  readonly fingerprint: (value: unknown) => string

  readonly root: Scope
  readonly recorder: Recorder
  readonly replay: Replay
  readonly caps: Caps
  readonly clock: Clock
  readonly failures = new Failures()
  readonly unawaited: Unawaited
  readonly mailbox: Mailbox
  readonly suspended: SuspendedSteps
  readonly keptSteps?: KeptSteps

  /** Resolves when the run is first told to stop, with the step that was then in flight. */
  readonly stopped: Promise<{ ending: Ending; step?: string }>
  ending: Ending | undefined
  /** Whether it is finishing the steps in flight, so that another process can continue from there. */
  isDraining = false
  onStart?: (step: string) => void

  private readonly nonce: string
  private readonly warned = new Set<string>()
  private readonly instances = new Map<unknown, object>()
  private marks = 0
  private resolveStopped?: (stop: { ending: Ending; step?: string }) => void

  constructor(
    { store, locked, mailbox }: Place,
    { header, settings, earlierSettings, history, models, entries, onChanged }: RunParts,
    readonly plugs: Plugs,
  ) {
    this.id = header.id
    this.nonce = header.nonce
    this.locked = locked
    this.store = store
    this.settings = settings
    this.earlierSettings = earlierSettings
    this.history = history
    this.values = locked.values
    this.models = models
    this.fingerprint = fingerprinter([settings, ...earlierSettings])
    this.clock = plugs.testHooks?.clock ?? WALL_CLOCK
    this.unawaited = new Unawaited(history, locked.values)
    this.mailbox = mailbox
    this.keptSteps = onChanged === 'keep' ? new KeptSteps(this) : undefined
    this.stopped = new Promise((resolve) => (this.resolveStopped = resolve))

    const { envelope, workspace } = settings
    const { spent, steps, seconds } = history.root
    const budget = new Budget(envelope, { spent, steps })
    budget.shared =
      envelope.shared_budget &&
      new SharedBudget(envelope.shared_budget, {
        run: this.id,
        owner: locked.token,
        now: () => this.clock.now(),
        journalOf: (name, period) => store.budget(name, period),
        ownerOf: (run) => store.ownerOf(run),
        onFault: (error) => (this.refuse(error), never()),
      })
    this.root = new Scope(ROOT, { budget, workspace, sandbox: [], mayRepeat: false, inCleanUp: false })
    this.suspended = new SuspendedSteps(this)

    // A replay writes nothing, so that a resume which is refused leaves the journal as it was.
    const stopwatch = new Stopwatch((entry) => this.recorder.hasWritten && this.recorder.write(entry))
    this.caps = new Caps(envelope, this.root, stopwatch, seconds, (breach) => this.stop({ status: 'aborted', breach }))
    this.recorder = new Recorder(locked, history, entries, stopwatch, {
      isReplaying: () => !this.replay.isDrained,
      mustBeOnlyOwner: () => this.root.hasOnceInFlight,
      onRecord: (record) => {
        mailbox.noteCommitted(record)
        this.notify('onRecord', () => plugs.listeners.onRecord?.(structuredClone(record)))
      },
      onFault: (error) => this.refuse(error),
    })
    this.replay = new Replay(history, {
      isRerun: (step) => plugs.testHooks?.rerun?.includes(step) ?? false,
      onDrained: () => {
        this.keptSteps?.report()
        return this.recorder.open()
      },
      onOutOfOrder: ({ id }) => {
        const advice = 'If the flow races branches that await slow things outside steps, give each a parent step.'
        this.warnOnce('replay_order', `Step ${id} was replayed later than it ran. ${advice}`, id)
      },
    })
  }

  get folder(): string {
    this.locked.createFolder()
    return this.locked.folder
  }

  get signal(): AbortSignal {
    return this.root.signal
  }

  get closed(): Promise<void> {
    return this.recorder.closed
  }

  get isTest(): boolean {
    return this.plugs.testHooks !== undefined
  }

  get keepsChangedSteps(): boolean {
    return this.keptSteps !== undefined
  }

  get fakeToolResult(): TestHooks['toolResult'] {
    return this.plugs.testHooks?.toolResult
  }

  /** The idempotency key of a step. */
  keyOf(step: string): string {
    return sha256(`${this.id}\n${this.nonce}\n${step}`).slice(0, 32)
  }

  /** A mark for the ids of auxiliary steps, which no other `onStop` handler or `recover` of this run has had. */
  newMark(purpose: 'stop' | 'recover'): string {
    return auxiliaryMark(purpose, `${this.history.segments + 1}.${++this.marks}`)
  }

  shared<Instance extends object>(Class: new (run: Run) => Instance): Instance {
    const known = this.instances.get(Class)
    const instance = known instanceof Class ? known : new Class(this)
    this.instances.set(Class, instance)
    return instance
  }

  warn(code: string, message: string, step?: string): void {
    this.recorder.warn(warning(code, message, step))
  }

  warnOnce(code: string, message: string, step?: string, subject = ''): void {
    if (this.warned.has(`${code} ${subject}`)) return
    this.warned.add(`${code} ${subject}`)
    this.warn(code, message, step)
  }

  /** Takes a message or an answer out of the inbox, into a warning. */
  skip(item: Delivery, code: string, message: string, step?: string): void {
    if (!this.mailbox.take(item)) return
    const value = 'text' in item ? item.text : item.value
    this.recorder.warn({ ...warning(code, message, step), message_id: item.id, value })
  }

  stream(delta: StreamedText): void {
    this.notify('onDelta', () => this.plugs.listeners.onDelta?.(delta))
  }

  checkSpend(step: string): void {
    this.caps.checkSpend(step)
  }

  mergeFailures(error: unknown, others: readonly unknown[]): void {
    this.failures.merge(error, others)
  }

  progress(): RunProgress {
    const { root } = this
    const isOpen = (scope: Scope | undefined): boolean => scope !== undefined && scope !== root && !scope.isFinished
    return {
      spend: this.caps.spend,
      steps: root.inherited.budget.steps,
      isBusy: root.isBusy,
      isOnlyWaiting: !this.suspended.isEmpty && !this.suspended.isRunMoving,
      stepInFlight: root.stepInFlight,
      unfinished: [...root.tree()].filter((scope) => isOpen(scope) && !isOpen(scope.parent)).map(({ id }) => id),
      lastFailure: this.failures.lastReceivedIn(root),
    }
  }

  whileIdle(callback: () => void): void {
    if (this.ending) return
    const { root, replay, recorder, clock } = this
    let since = performance.now()
    let lastSeen = recorder.latestReturned
    const timer = setInterval(() => {
      if (root.isBusy || recorder.latestReturned !== lastSeen || !replay.isDrained) since = performance.now()
      lastSeen = recorder.latestReturned
      if (performance.now() - since >= clock.patienceSeconds * 1000) callback()
    }, IDLE_CHECK_MS)
    this.signal.addEventListener('abort', () => clearInterval(timer))
  }

  refuse(error: unknown): void {
    this.stop(error instanceof Breach ? { status: 'aborted', breach: error } : { status: 'halted', error })
  }

  /** Lets no further step start, and signals those in flight. The first ending stands, unless a breach follows success. */
  stop(ending: Ending): void {
    if (this.ending?.status === 'completed' && ending.status === 'aborted') this.ending = ending
    if (this.ending) return
    this.ending = ending
    const step = this.root.stepInFlight
    this.replay.stop()
    this.caps.stopwatch.stop()
    this.root.cancel(new DOMException(`the run is ${ending.status}`, 'AbortError'))
    this.resolveStopped?.({ ending, step })
  }

  /** A fault in the program's listener must not cost the run its work. */
  private notify(listener: keyof Listeners, call: () => unknown): void {
    if (!this.plugs.listeners[listener]) return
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

function warning(code: string, message: string, step: string | undefined): WarnEntry {
  return { type: 'warn', code, message: maskText(message).toWellFormed(), id: step || undefined }
}
