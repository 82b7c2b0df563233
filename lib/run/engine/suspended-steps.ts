import { listOf } from '../../formats/phrases.js'
import type { Replay } from '../replay/index.js'
import { parentId, needsPerson, type Waiting } from '../state/index.js'
import { WALL_CLOCK, type Clock } from './clock.js'
import type { Plugs, RunHandle } from './host.js'
import type { Delivery, Mailbox } from './mailbox.js'
import type { Recorder } from './recorder.js'
import type { Scope } from './scope.js'
import type { Answer, Suspension } from './verb.js'

/** How long a run must stand still before it ends, when all of its code is known to be waiting for steps. */
const QUIET_MS = 10
const RECHECK_MS = 100

/** What waiting needs of a run. */
interface WaitingRun extends Pick<RunHandle, 'signal' | 'ending' | 'values' | 'stop'> {
  readonly root: Scope
  readonly clock: Clock
  readonly mailbox: Mailbox
  readonly replay: Replay
  readonly recorder: Recorder
  readonly plugs: Plugs
}

interface Wait {
  scope: Scope
  waiting: Waiting
  wakesAt: number
  isBrief: boolean
  isDue: boolean
  /** For a question: whether the journal says that it has lost a race. */
  hasLost: boolean
  wake(answer?: Answer): void
}

/**
 * The steps that are waiting. It wakes them in the order in which their times and their messages came, however late the
 * process is, and ends the run as `waiting` once nothing else can move and no wait needs the process.
 */
export class SuspendedSteps {
  private readonly waits = new Set<Wait>()
  private readonly questions = new Set<Wait>()
  /** What was woken last. No other step is woken until the flow has its result, which may decide a race. */
  private woken?: Scope
  private hasDue = false
  private isScheduled = false
  private idleTimer?: NodeJS.Timeout
  private activeAt = 0
  /** Whether the flow has received a result since it last called a step. It may then be busy outside any. */
  private mayBeAtWork = false

  constructor(private readonly run: WaitingRun) {
    run.signal.addEventListener('abort', () => clearTimeout(this.idleTimer))
  }

  get isEmpty(): boolean {
    return this.waits.size === 0
  }

  /** Whether a step is running, or is about to be woken. A clock that skips must not go further then. */
  get isRunMoving(): boolean {
    return this.isScheduled || this.run.root.isRunning
  }

  add(
    scope: Scope,
    { wakesAt = Infinity, key, isBrief = false }: Suspension,
    signal: AbortSignal,
  ): Promise<Answer | undefined> {
    const { run } = this
    const wakes_at = new Date(wakesAt).toJSON() ?? undefined
    const waiting: Waiting = { id: scope.id, ...(key ?? { kind: 'timer', message: 'It waits for its time.' }) }
    if (wakes_at) waiting.wakes_at = wakes_at

    return new Promise((resolve, reject) => {
      signal.throwIfAborted()
      const wake = (answer?: Answer): void => {
        this.waits.delete(wait)
        scope.transition('wake')
        resolve(answer)
      }
      const wait: Wait = { scope, waiting, wakesAt, isBrief, isDue: false, hasLost: scope.past?.hasLost ?? false, wake }
      this.waits.add(wait)
      if (waiting.kind === 'question') this.questions.add(wait)
      if (key && key.kind !== 'decision') setReturning(scope, false)
      signal.addEventListener('abort', () => {
        this.waits.delete(wait)
        this.questions.delete(wait)
        reject(signal.reason)
      })

      const seconds = Math.max(0, (wakesAt - run.clock.now()) / 1000)
      // A test that skips waits must not skip the time that a person has.
      const clock = needsPerson(waiting) || seconds === Infinity ? WALL_CLOCK : run.clock
      clock.wait(seconds, signal, () => this.isRunMoving).then(() => this.noteDue(wait), reject)
      if (key && key.kind !== 'decision') run.mailbox.hurry()
      if (!needsPerson(waiting)) scope.transition('sleep')
      else if (seconds > 0) this.askAtTerminal(wait, signal).catch(reject)
      this.noteActivity()
    })
  }

  noteCall(): void {
    this.mayBeAtWork = false
  }

  noteResult(scope: Scope): void {
    if (this.isEmpty) return
    this.mayBeAtWork ||= !scope.call?.interest?.hasLost
    this.noteActivity()
  }

  /** Looks for a step to wake in the next turn of the event loop, when the flow has done all that it is about to. */
  schedule(): void {
    if (this.isScheduled || this.isEmpty) return
    this.isScheduled = true
    setImmediate(() => {
      this.isScheduled = false
      if (!this.run.ending) this.wakeNext()
    })
  }

  /** What a stop would leave waiting, without the losers of races. */
  list(): Waiting[] {
    return this.wanted().map(({ waiting }) => waiting)
  }

  private async askAtTerminal(wait: Wait, signal: AbortSignal): Promise<void> {
    const { prompter, park } = this.run.plugs
    const text = wait.waiting.kind === 'question' && !park ? await prompter?.(wait.waiting, signal) : undefined
    if (signal.aborted) return
    if (text !== undefined) return wait.wake({ at: this.run.clock.now(), text })
    wait.scope.transition('block')
    this.noteActivity()
  }

  private noteDue(wait: Wait): void {
    wait.isDue = this.hasDue = true
    this.schedule()
  }

  private noteActivity(): void {
    this.activeAt = performance.now()
    this.checkIdleIn(QUIET_MS)
    if (this.hasDue || this.questions.size > 0 || !this.run.mailbox.isEmpty) this.schedule()
  }

  /** Wakes the steps whose times came before the next delivery, or else makes that delivery. */
  private wakeNext(): void {
    if (this.woken?.isReturning) return this.checkIdleIn(RECHECK_MS)
    this.recordLosses()
    const delivery = this.nextDelivery()
    if (!delivery && !this.hasDue) return this.checkIdleIn(QUIET_MS)
    const sentAt = delivery ? Date.parse(delivery.item.at) : Infinity
    const now = Date.now()
    const due = [...this.waits].filter(({ isDue, wakesAt }) => isDue || wakesAt <= now)
    // A question has to see a late answer, to say that it was refused.
    const earlier = due.filter(
      (wait) => wait.wakesAt < sentAt && !(wait === delivery?.wait && needsPerson(wait.waiting)),
    )
    const woken = upToFirstInRace(earlier.sort((a, b) => a.wakesAt - b.wakesAt))
    this.hasDue = due.length > woken.length
    for (const wait of woken) wait.wake()
    this.woken = (woken.at(-1) ?? delivery?.wait)?.scope
    if (delivery && woken.length === 0) {
      // Its schema may take some turns to accept the value.
      setReturning(delivery.wait.scope, true)
      delivery.wait.wake(this.answerFrom(delivery.item))
    }
    this.schedule()
  }

  /** Others must know which questions are still worth answering. */
  private recordLosses(): void {
    if (!this.run.replay.isDrained) return
    for (const question of this.questions) {
      const { scope } = question
      if (question.hasLost !== scope.isWanted) continue
      question.hasLost = !question.hasLost
      this.run.recorder.write({ type: 'race', id: scope.id, lost: question.hasLost })
    }
  }

  private nextDelivery(): { item: Delivery; wait: Wait } | undefined {
    const { mailbox } = this.run
    if (mailbox.isEmpty) return undefined
    const waits = [...this.waits]
    const withoutReceiver = new Set<string>()
    for (const item of mailbox.unread) {
      if (item.type === 'answer') {
        const wait = waits.find(({ waiting }) => waiting.kind === 'question' && waiting.id === item.step)
        if (wait) return { item, wait }
      } else if (item.type === 'message' && !withoutReceiver.has(item.name)) {
        const wait = receiverAmong(waits.filter(({ waiting, scope }) => waiting.name === item.name && scope.isWanted))
        if (wait) return { item, wait }
        withoutReceiver.add(item.name)
      }
    }
    return undefined
  }

  private answerFrom(item: Delivery): Answer {
    const content = 'text' in item ? { text: item.text } : { value: this.run.values.recorded(item.value) }
    return { at: Date.parse(item.at), item, ...content }
  }

  private checkIdleIn(ms: number): void {
    clearTimeout(this.idleTimer)
    const dueAt = performance.now() + ms
    if (!this.run.ending) this.idleTimer = setTimeout(() => this.endIfIdle(dueAt), ms)
  }

  /** It goes by when it was due. If the event loop was blocked since, the flow's own timers have yet to fire. */
  private endIfIdle(dueAt: number): void {
    const { run } = this
    if (this.isEmpty) return
    if (run.root.isRunning || !run.replay.isDrained) {
      this.activeAt = performance.now()
      return this.checkIdleIn(RECHECK_MS)
    }
    if (this.hasDue || this.nextDelivery()) this.schedule()
    const wanted = this.wanted()
    if (wanted.length === 0 || this.isScheduled) return this.checkIdleIn(RECHECK_MS)
    // Whatever ends such a wait brings this check about again. But the loser of a race may be awaited anew at any time.
    if (wanted.some((wait) => this.needsProcess(wait)))
      return run.mailbox.isEmpty ? undefined : this.checkIdleIn(RECHECK_MS)

    const hasStoodStill = dueAt - this.activeAt >= run.clock.patienceSeconds * 1000
    if (!hasStoodStill && !this.isSurelyIdle(wanted)) return this.checkIdleIn(RECHECK_MS)
    const waiting = wanted.map((wait) => wait.waiting)
    run.stop({ status: 'waiting', waiting, reason: reasonFor(waiting) })
  }

  private wanted(): Wait[] {
    return [...this.waits].filter(({ scope }) => scope.isWanted)
  }

  private needsProcess({ waiting, wakesAt, isBrief, scope }: Wait): boolean {
    const {
      clock,
      plugs: { park, testHooks },
    } = this.run
    // A question that is about to time out is seen through.
    if (needsPerson(waiting)) return !park && wakesAt - clock.now() <= clock.patienceSeconds * 1000
    if (testHooks && waiting.kind === 'message' && wakesAt === Infinity) return testHooks.willSend?.() ?? false
    // A once step that is left in the middle would need a person's decision.
    return !park || isBrief || scope.isInOnceStep
  }

  /** Flow code can be busy outside any step, as with a `fetch` in a parallel branch. This is false if it might be. */
  private isSurelyIdle(waits: Wait[]): boolean {
    const interests = waits.map(({ scope }) => [...scope.lineage()].flatMap(({ call }) => call?.interest ?? []))
    if ([...this.run.root.tree(({ isFinished }) => !isFinished)].some((scope) => scope.hasStartedOutsideWork))
      return false
    if (this.mayBeAtWork || interests.flat().some(({ hasUnseenPeers }) => hasUnseenPeers)) return false
    return interests.some((lineage) => lineage.every(({ isBlocking }) => isBlocking))
  }
}

/** `scope` is that of an attempt, and the call is its step's. */
function setReturning({ parent }: Scope, isReturning: boolean): void {
  if (parent?.call) parent.call.isReturning = isReturning
}

function upToFirstInRace(waits: Wait[]): Wait[] {
  const first = waits.findIndex(({ scope }) => scope.isRacing && scope.isWanted)
  return first < 0 ? waits : waits.slice(0, first + 1)
}

/**
 * The step that has waited longest, unless its parent has since awaited another of that name. It is then taken for the
 * loser of a race that could not be seen, such as one between async functions.
 */
function receiverAmong(waits: Wait[]): Wait | undefined {
  const calls = waits.map((wait) => ({ wait, parent: parentId(wait.scope.id), call: wait.scope.parent?.call }))
  const latest = new Map<string, number>()
  for (const { parent, call } of calls) {
    if (call?.interest?.isBlocking) latest.set(parent, Math.max(latest.get(parent) ?? 0, call.after))
  }
  return calls.find(({ parent, call }) => (call?.after ?? 0) >= (latest.get(parent) ?? 0))?.wait
}

function reasonFor(waiting: Waiting[]): string {
  const ids = (some: Waiting[]): string => listOf(some.map(({ id }) => id))
  const forPerson = waiting.filter(needsPerson)
  const forMessage = waiting.filter(({ kind }) => kind === 'message')
  if (forPerson.length > 0) return `a person is needed at ${ids(forPerson)}`
  return forMessage.length > 0 ? `a message is awaited at ${ids(forMessage)}` : `it is parked at ${ids(waiting)}`
}
