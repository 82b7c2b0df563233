import { setMaxListeners } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { never } from '../../timers.js'
import type { PastStep } from '../state/index.js'
import type { Call } from './interest.js'
import type { InheritedContext } from './verb.js'

/**
 * - `pending`: waiting for the replay to reach it. The flow's own scope stays so, since only steps count as work.
 * - `running`: its body is running, or its result is being written.
 * - `sleeping`: suspended until a known time, or until a message comes.
 * - `blocked`: suspended until a person acts.
 * - `halted`: left unfinished by a stop. Its promise never settles.
 * - `finished`: it has returned its result or its error.
 */
type State = 'pending' | 'running' | 'sleeping' | 'blocked' | 'halted' | 'finished'

/** Every change of state. docs/architecture.md draws this table. */
const TRANSITIONS = {
  start: { from: ['pending'], to: 'running' },
  defer: { from: ['running'], to: 'pending' },
  sleep: { from: ['running'], to: 'sleeping' },
  block: { from: ['running'], to: 'blocked' },
  wake: { from: ['sleeping', 'blocked'], to: 'running' },
  halt: { from: ['pending', 'running', 'sleeping', 'blocked'], to: 'halted' },
  finish: { from: ['pending', 'running', 'sleeping', 'blocked', 'halted'], to: 'finished' },
} satisfies Record<string, { from: State[]; to: State }>

/** A node in the tree of what is in flight: the flow, a step, or one attempt of a step. It carries cancellation. */
export class Scope {
  /** Whether this is a once step that has begun and has no result. */
  isOnceInFlight = false
  /** Whether its own code has started a timer or any I/O, which may still be going. */
  hasStartedOutsideWork = false

  private state: State = 'pending'
  private superseded = false
  private children?: Set<Scope>
  private cancellation?: { reason: unknown }
  private controller?: AbortController

  constructor(
    readonly id: string,
    readonly inherited: InheritedContext,
    readonly parent?: Scope,
    /** What the journal held of this step when it was called. */
    readonly past?: PastStep,
    /** For a step: its call. */
    readonly call?: Call,
  ) {
    parent?.adopt(this)
  }

  /** Changes the state. An event that comes too late, such as a timer's after a timeout, changes nothing. */
  transition(event: keyof typeof TRANSITIONS): void {
    const { from, to }: { from: State[]; to: State } = TRANSITIONS[event]
    if (!from.includes(this.state)) return
    this.state = to
    if (to === 'finished') this.detachIfDone()
  }

  /** Leaves this branch unfinished for good. No `catch` or `finally` in the flow sees it. */
  halt(): Promise<never> {
    this.transition('halt')
    return never()
  }

  get isFinished(): boolean {
    return this.state === 'finished'
  }

  /** False for the loser of a race, and for all that is inside one or inside a step that has returned. */
  get isWanted(): boolean {
    return ![...this.lineage()].some(({ isFinished, call }) => isFinished || call?.interest?.hasLost)
  }

  /** Whether it is one of the promises of a race, or inside one. */
  get isRacing(): boolean {
    return [...this.lineage()].some(({ call }) => call?.interest?.isRacing)
  }

  /** Whether its result, or that of a step around it, is on its way to the flow. */
  get isReturning(): boolean {
    return !this.cancelled && [...this.lineage()].some(({ call }) => call?.isReturning)
  }

  get hasOnceInFlight(): boolean {
    return [...this.tree()].some(({ isOnceInFlight }) => isOnceInFlight)
  }

  get isInOnceStep(): boolean {
    return [...this.lineage()].some(({ isOnceInFlight }) => isOnceInFlight)
  }

  /** Whether a step in here is running code of its own, and not just waiting for its children. */
  get isRunning(): boolean {
    return this.hasLeafIn(['running'])
  }

  /** Whether anything in here will move without a person's help. */
  get isBusy(): boolean {
    return this.hasLeafIn(['running', 'sleeping'])
  }

  /** The id of the step in here that started last, and has not ended. */
  get stepInFlight(): string | undefined {
    return [...this.tree()].findLast(({ state }) => state === 'running' || state === 'sleeping')?.id
  }

  /** Set once this scope, or one around it, has been told to stop. */
  get cancelled(): { reason: unknown } | undefined {
    return this.cancellation ?? this.parent?.cancelled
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

  /** Signals everything in here to stop, and lets no further step start in it. */
  cancel(reason: unknown): void {
    this.cancellation ??= { reason }
    for (const scope of [...this.tree()]) scope.controller?.abort(reason)
  }

  /** Hands this attempt's step ids over to the next attempt. Nothing in here may be recorded afterwards. */
  supersede(): void {
    this.superseded = true
  }

  get isSuperseded(): boolean {
    return this.superseded || (this.parent?.isSuperseded ?? false)
  }

  /** Waits until nothing in here is busy, but no longer than this. */
  async windDown(seconds: number): Promise<void> {
    const deadline = performance.now() + seconds * 1000
    while (this.isBusy && performance.now() < deadline) await sleep(5)
  }

  /** This scope and those inside it, parents first. It skips a scope that fails the test, with all that is inside. */
  *tree(test: (scope: Scope) => boolean = () => true): Generator<Scope> {
    if (!test(this)) return
    yield this
    for (const child of this.children ?? []) yield* child.tree(test)
  }

  /** This scope and those around it, innermost first. */
  *lineage(): Generator<Scope> {
    yield this
    if (this.parent) yield* this.parent.lineage()
  }

  /** Whether some scope in here is in one of these states, and has no unfinished child. */
  private hasLeafIn(states: readonly State[]): boolean {
    let isLeaf = true
    for (const child of this.children ?? []) {
      if (child.hasLeafIn(states)) return true
      isLeaf &&= child.isFinished
    }
    return isLeaf && states.includes(this.state)
  }

  // The loser of a race may outlive its parent, or even start after it. It stays in the tree, so that a stop reaches it.
  private adopt(child: Scope): void {
    ;(this.children ??= new Set()).add(child)
    if (this.isFinished) this.parent?.adopt(this)
  }

  private detachIfDone(): void {
    if (!this.isFinished || this.children?.size) return
    this.parent?.children?.delete(this)
    this.parent?.detachIfDone()
  }
}
