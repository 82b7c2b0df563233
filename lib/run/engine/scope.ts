import { AsyncLocalStorage } from 'node:async_hooks'
import { setMaxListeners } from 'node:events'
import path from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import type { Budget, SandboxSettings } from '../../envelope.js'
import { StepbookError } from '../../errors.js'
import { never } from '../../timers.js'
import { StepIdAllocator } from '../replay/index.js'
import { baseId, type Details, type PastStep, type Waiting } from '../state/index.js'
import { copyInRun, OWN_FOLDER, registerCopy } from './copies.js'
import type { StepContext } from './options.js'
import type { Run } from './run.js'
import { WaitingRoom } from './suspend.js'
import type { Call } from './unawaited.js'

const storage = new AsyncLocalStorage<Scope>()
registerCopy(() => storage.getStore() !== undefined)

/** The scope of the step, or the flow, that the caller is running in. */
export function currentScope(): Scope {
  const scope = storage.getStore()
  if (scope) return scope
  const other = copyInRun()
  if (other !== undefined) {
    throw new StepbookError(
      'two_copies',
      `this program has loaded two copies of Stepbook. The run was started by the one in ${other}, and this step is ` +
        `from the one in ${OWN_FOLDER}. Keep one: "npm ls stepbook" shows what needs each, and a library should ` +
        'have stepbook as a peer dependency.',
    )
  }
  throw new StepbookError(
    'outside_run',
    'a step was called outside a run. Call it from a flow that the stepbook command or runFlow() has started.',
  )
}

/** What a scope hands down to all that is inside it. */
export interface Surroundings {
  budget: Budget
  workspace: string
  /** The `sandbox` options of the enclosing steps, each of which may tighten the envelope's. */
  sandbox: readonly SandboxSettings[]
  /** Whether an enclosing step may be tried again, and would then look for these results. */
  mayRepeat: boolean
  /** Whether this is inside an `onStop` handler. */
  inCleanUp: boolean
}

export interface StopHandler {
  name: string
  fn: (context: StepContext) => unknown
  timeoutSeconds: number
}

/** A node in the tree of what is in flight: the flow, a step, or one try of a step. */
export class Scope {
  /** `idle` is waiting for the replay, a person or nothing at all; `closed` has given its result. */
  state: 'idle' | 'working' | 'closed' = 'idle'
  /** Fields for the records of this try. */
  details?: Details
  stopHandlers?: StopHandler[]
  /** Children whose failures are recorded, but have not been given to the code in here yet. */
  unseenFailures?: Set<string>
  /** Calls from the code in here that had not been awaited when they failed. */
  failedCalls?: Set<Call>
  /** Whether the next try has taken over this one's ids, so that nothing more may be recorded under them. */
  superseded = false

  /** Added to the ids of its children, if they are to run anew each time. */
  mark = ''
  /** The child whose failure the code in here was given, if it has called no step since. */
  lastFailure?: string
  /** Whether this is a once step that has begun and has no result. */
  isInDoubt = false

  private children?: Set<Scope>
  private names?: Map<string, StepIdAllocator>
  private cancellation?: { reason: unknown }
  private controller?: AbortController

  constructor(
    readonly run: Run,
    readonly id: string,
    readonly around: Surroundings,
    readonly parent?: Scope,
    /** What the journal had of this step when it was called. */
    readonly past?: PastStep,
  ) {
    parent?.adopt(this)
  }

  /** Set once this scope, or one around it, has been told to stop. */
  get cancelled(): { reason: unknown } | undefined {
    return this.cancellation ?? this.parent?.cancelled
  }

  get isSuperseded(): boolean {
    return this.superseded || (this.parent?.isSuperseded ?? false)
  }

  /** Made on first use, since most steps never look at it. */
  get signal(): AbortSignal {
    if (!this.controller) {
      this.controller = new AbortController()
      // Not 0, which means the same: Node 20 then throws in `getMaxListeners`, and undici's `fetch` calls that.
      setMaxListeners(Infinity, this.controller.signal)
      if (this.cancelled) this.controller.abort(this.cancelled.reason)
    }
    return this.controller.signal
  }

  /** Whether a step in here is doing anything but waiting for its children, a person or a stop. */
  get isWorking(): boolean {
    const children = [...(this.children ?? [])]
    if (children.some((child) => child.isWorking)) return true
    return this.state === 'working' && children.every((child) => child.state === 'closed')
  }

  /** The id of the step in here that began its work last, and has not ended it. */
  get innermost(): string | undefined {
    return [...this.tree()].findLast(({ state }) => state === 'working')?.id
  }

  /** Runs code with this as the current scope. */
  within<Result>(code: () => Result): Result {
    return storage.run(this, code)
  }

  /** Adds fields to the records of this try. */
  note(details: Details): void {
    this.details = { ...this.details, ...details }
  }

  /** Journals a warning about this step. */
  warn(code: string, message: string): void {
    this.run.warn(code, message, this.id)
  }

  /** Resolves a path against the workspace. */
  resolve(file: string): string {
    return path.resolve(this.around.workspace, file)
  }

  siblingsNamed(name: string): StepIdAllocator {
    let siblings = (this.names ??= new Map<string, StepIdAllocator>()).get(name)
    if (!siblings) {
      const { history, values, fingerprint } = this.run
      siblings = new StepIdAllocator(baseId(this.id, name) + this.mark, history, (input) =>
        fingerprint(values.read(input)),
      )
      this.names.set(name, siblings)
    }
    return siblings
  }

  /** Leaves this branch unfinished for good. No `catch` or `finally` in the flow sees it. */
  halt(): Promise<never> {
    this.state = 'idle'
    return never()
  }

  /** Halts this branch until a person has answered. The run ends `waiting` once nothing else can move. */
  park(waiting: Omit<Waiting, 'id'>): Promise<never> {
    this.run.attached(WaitingRoom).seat(this, { id: this.id, ...waiting })
    return this.halt()
  }

  /** Stops the whole run with an error that the flow cannot catch. The run stays resumable. */
  refuse(error: unknown): Promise<never> {
    this.run.stop({ status: 'halted', error })
    return this.halt()
  }

  /** Signals everything in here to stop, and lets no further step start in it. */
  cancel(reason: unknown): void {
    this.cancellation ??= { reason }
    for (const scope of [...this.tree()]) scope.controller?.abort(reason)
  }

  /** Waits until nothing in here is working, but no longer than this. */
  async grace(seconds: number): Promise<void> {
    const deadline = performance.now() + seconds * 1000
    while (this.isWorking && performance.now() < deadline) await sleep(5)
  }

  close(): void {
    this.state = 'closed'
    this.detachIfDone()
  }

  /** This scope and those inside it, parents first, without going into those that `enter` turns down. */
  *tree(enter: (scope: Scope) => boolean = () => true): Generator<Scope> {
    if (!enter(this)) return
    yield this
    for (const child of this.children ?? []) yield* child.tree(enter)
  }

  /** This scope and those around it, innermost first. */
  *lineage(): Generator<Scope> {
    yield this
    if (this.parent) yield* this.parent.lineage()
  }

  // The loser of a race may outlive its parent, or even start after it. It stays in the tree, so that a stop reaches it.
  private adopt(child: Scope): void {
    ;(this.children ??= new Set()).add(child)
    if (this.state === 'closed') this.parent?.adopt(this)
  }

  private detachIfDone(): void {
    if (this.state !== 'closed' || this.children?.size) return
    this.parent?.children?.delete(this)
    this.parent?.detachIfDone()
  }
}
