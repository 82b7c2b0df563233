import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises'
import { messageOf } from '../../errors.js'
import { clip, listOf } from '../../formats/phrases.js'
import { maskText } from '../../formats/secrets.js'
import { pausesKnown } from '../../pauses.js'
import {
  Frame,
  noteRunBegan,
  noteRunEnded,
  runStopHandlers,
  stopHandlersOf,
  watchOutsideWork,
  type Ending,
  type Run,
} from '../engine/index.js'
import { isFinal, type EndEntry, type RunSpend, type Waiting } from '../state/index.js'
import { encode, encodeThrown, rebuildThrown, type ValueStore } from '../values/index.js'
import { listenToInbox, settleInbox } from './inbox.js'
import type { HostOptions } from './options.js'

/** How long steps in flight have to succeed. After a signal it is shorter, to leave `onStop` room in two seconds. */
const GRACE_SECONDS = 1.5
const STOP_GRACE_SECONDS = 0.7
/** How long steps in flight have to finish when a run is handed back. Docker, for one, allows a process ten seconds. */
const DRAIN_SECONDS = 5

/** How a run ended. Its `status` says which of the other fields it has. */
export type RunResult<Output = unknown> = AnyResult<Output> &
  (
    | { status: 'completed'; output: Output }
    | { status: 'waiting'; reason: string; waiting: Waiting[] }
    | { status: 'failed' | 'aborted' | 'interrupted' | 'cancelled'; reason: string }
  )

interface AnyResult<Output> {
  id: string
  /** The flow's result, if it completed. */
  output?: Output
  /** Why it did not complete. */
  reason?: string
  /** What the flow threw, if it failed. */
  error?: unknown
  /** The steps that cannot continue yet, if it is waiting, and when the first of them is due to. */
  waiting?: Waiting[]
  wakes_at?: string
  spend: RunSpend
}

/** What the process around a run may do to it. Aborting `signal` ends the run as `interrupted`. */
type Controls = Pick<HostOptions, 'crash' | 'beforeEnd' | 'handBack'> & { signal?: AbortSignal }

/** Calls the flow, waits for whatever stops the run, winds it down and journals its end. */
export async function drive(run: Run, flow: () => unknown, controls: Controls): Promise<RunResult> {
  noteRunBegan(run)
  const unwatch = watchOutsideWork()
  try {
    return await driveToEnd(run, flow, controls)
  } finally {
    unwatch()
    noteRunEnded(run)
  }
}

async function driveToEnd(run: Run, flow: () => unknown, controls: Controls): Promise<RunResult> {
  const { signal, crash, handBack, beforeEnd } = controls
  const listening = new AbortController()
  // A server may pass one signal to many runs, and Node would take their listeners on it for a leak.
  const own = signal && AbortSignal.any([signal])
  whenAborted(own, listening.signal, (reason) => run.stop({ status: 'interrupted', reason: whyInterrupted(reason) }))
  whenAborted(crash, listening.signal, (error) => fail(run, error))
  whenAborted(handBack, listening.signal, () => void drain(run))
  if (!listenToInbox(run)) run.caps.enforce()
  void callFlow(run, flow)

  const { ending: first, step: stoppedAt } = await run.stopped
  listening.abort()
  // Whatever the stop has set off gets to run before the steps are looked at.
  await nextTurn()
  const isCutShort = ['interrupted', 'aborted', 'cancelled'].includes(first.status)
  await run.root.windDown(isCutShort ? STOP_GRACE_SECONDS : GRACE_SECONDS)
  if (isCutShort) await runStopHandlers(run)

  await run.root.inherited.budget.shared?.flush()

  const ending = run.ending ?? first
  if (ending.status === 'halted' && !run.recorder.hasWritten) {
    run.recorder.starts.discard()
    await run.recorder.close()
    throw ending.error
  }
  if (ending.status === 'completed') {
    warnOfUnasked(run)
    warnOfOnceInFlight(run)
    warnOfUnawaited(run)
  }
  if (isFinal(ending.status)) await settleInbox(run)
  run.keptSteps?.report()
  if (ending.status === 'waiting' && !ending.isDue && run.replay.isDrained) run.keptSteps?.reportDropped()
  beforeEnd?.()
  run.recorder.starts.writeAll()
  const end = endEntry(run, ending, stoppedAt)
  run.recorder.write(end)
  // A sender looks for this record after it has sent. So either it is refused, or its message is found now.
  if (isFinal(ending.status) && (await run.recorder.isDurable())) await settleInbox(run)
  await run.recorder.close()
  if (ending.status === 'halted') throw ending.error
  return resultOf(run.id, end, run.values)
}

/** The result that an `end` record stands for. */
export function resultOf(id: string, end: EndEntry, values: ValueStore): RunResult {
  const { status, output, reason = '', error, waiting = [], wakes_at, spend } = end
  if (status === 'completed') {
    return { id, status, output: values.recorded(output), spend }
  }
  if (status === 'waiting') return { id, status, reason, waiting, ...(wakes_at && { wakes_at }), spend }
  const thrown = error !== undefined && { error: rebuildThrown(values.recorded(error)) }
  return { id, status, reason, ...thrown, spend }
}

async function callFlow(run: Run, flow: () => unknown): Promise<void> {
  await run.replay.begin()
  if (run.ending) return
  try {
    const output = encode(await new Frame(run, run.root).call(flow), "the flow's result")
    if (run.settings.envelope.max_seconds !== undefined) await pausesKnown()
    run.caps.checkTime()
    run.stop({ status: 'completed', output })
  } catch (error) {
    fail(run, error)
  }
}

/** Lets the steps in flight finish and starts no other, so that the next process repeats nothing. */
async function drain(run: Run): Promise<void> {
  run.isDraining = true
  const deadline = performance.now() + DRAIN_SECONDS * 1000
  const isAtWork = (): boolean => run.root.isRunning || run.root.hasOnceInFlight
  do await sleep(20)
  while (!run.ending && isAtWork() && performance.now() < deadline)
  run.stop({ status: 'waiting', reason: 'its worker has handed it back', waiting: run.suspended.list(), isDue: true })
}

function fail(run: Run, error: unknown): void {
  run.stop({ status: 'failed', error, causes: run.failures.causesOf(error, run.root) })
}

/** The reason that a bare `abort()` sets says "aborted", which here means a breach. */
function whyInterrupted(reason: unknown): string {
  return reason instanceof DOMException && reason.name === 'AbortError' ? 'its program stopped it' : messageOf(reason)
}

function whenAborted(signal: AbortSignal | undefined, until: AbortSignal, react: (reason: unknown) => void): void {
  if (signal?.aborted) react(signal.reason)
  else signal?.addEventListener('abort', () => react(signal.reason), { signal: until })
}

function warnOfUnasked(run: Run): void {
  const ids = run.replay.unasked().map(({ id }) => id)
  if (ids.length > 0) run.warn('unused_steps', `The flow no longer asks for these finished steps: ${listOf(ids, 20)}.`)
}

function warnOfUnawaited(run: Run): void {
  for (const [id, message] of run.unawaited.all()) {
    const why = message && ` Its error: ${clip(maskText(message), 300)}`
    run.warn('unawaited_failure', `Step ${id} failed, and nothing awaited it. Await it, or catch its error.${why}`, id)
  }
}

/** A completed run is never resumed, so nobody will be asked about these. */
function warnOfOnceInFlight(run: Run): void {
  for (const { id, isOnceInFlight } of run.root.tree()) {
    if (!isOnceInFlight) continue
    run.warn(
      'once_cut_off',
      `The flow returned before the once step ${id} had, so it may or may not have taken effect.`,
      id,
    )
  }
}

function stepOf(ending: Ending, stoppedAt: string | undefined): string | undefined {
  if (ending.status === 'aborted') return ending.breach.step
  if (ending.status === 'waiting') return ending.waiting[0]?.id
  return (ending.status === 'failed' && ending.causes?.[0]) || stoppedAt
}

function earliestOf(waiting: Waiting[]): string | undefined {
  return waiting.flatMap(({ wakes_at }) => wakes_at ?? []).sort((a, b) => Date.parse(a) - Date.parse(b))[0]
}

function endEntry(run: Run, ending: Ending, stoppedAt: string | undefined): EndEntry {
  const { caps, settings, recorder } = run
  const status = ending.status === 'halted' ? 'failed' : ending.status
  const end: EndEntry = { type: 'end', status, spend: caps.spend, envelope_id: settings.envelope_id }
  const because = (reason: string): EndEntry => ({
    ...end,
    reason: clip(maskText(reason), 4000),
    step: stepOf(ending, stoppedAt),
  })
  switch (ending.status) {
    case 'completed':
      return { ...end, output: recorder.store(ending.output) }
    case 'failed':
      return {
        ...because(messageOf(ending.error)),
        error: recorder.store(encodeThrown(ending.error)),
        caused_by: ending.causes,
      }
    case 'halted':
      return because(messageOf(ending.error))
    case 'aborted':
      return { ...because(ending.breach.message), breach: ending.breach.figures }
    case 'waiting':
      return {
        ...because(ending.reason),
        waiting: ending.waiting,
        parked: run.plugs.park || undefined,
        wakes_at: ending.isDue ? new Date().toISOString() : earliestOf(ending.waiting),
        // A run that ends before it has been replayed has not registered its handlers.
        stop_handlers: run.replay.isDrained && !run.isDraining ? stopHandlersOf(run).length : undefined,
        caused_by: ending.causes,
      }
    case 'interrupted':
    case 'cancelled':
      return because(ending.reason)
  }
}
