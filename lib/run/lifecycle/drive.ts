import { setImmediate as nextTurn } from 'node:timers/promises'
import { messageOf } from '../../errors.js'
import { clip, listOf } from '../../formats/phrases.js'
import { maskText } from '../../formats/secrets.js'
import { pausesKnown } from '../../pauses.js'
import { noteRunBegan, noteRunEnded, runStopHandlers, Unawaited, type Ending, type Run } from '../engine/index.js'
import type { EndEntry, RunSpend, Waiting } from '../state/index.js'
import type { ValueStore } from '../store/index.js'
import { encode, encodeThrown, rebuildThrown } from '../values/index.js'

/** How long steps in flight have to succeed. After a signal it is shorter, to leave `onStop` room in two seconds. */
const GRACE_SECONDS = 1.5
const STOP_GRACE_SECONDS = 0.7

/** How a run ended. Its `status` says which of the other fields it has. */
export type RunResult<Output = unknown> = AnyResult<Output> &
  (
    | { status: 'completed'; output: Output }
    | { status: 'waiting'; reason: string; waiting: Waiting[] }
    | { status: 'failed' | 'aborted' | 'interrupted'; reason: string }
  )

interface AnyResult<Output> {
  id: string
  /** The flow's result, if it completed. */
  output?: Output
  /** Why it did not complete. */
  reason?: string
  /** What the flow threw, if it failed. */
  error?: unknown
  /** The steps that need a person, if it is waiting. */
  waiting?: Waiting[]
  spend: RunSpend
}

/** What the process around a run may do to it. */
export interface Outside {
  /** Aborting this ends the run as `interrupted`. */
  signal?: AbortSignal
  /** Aborting this fails the run with the signal's reason: an error that surfaced outside the flow's own promise. */
  crash?: AbortSignal
  /** The last chance to journal a warning. */
  beforeEnd?: () => void
}

/** Calls the flow, waits for whatever stops the run, winds it up and journals its end. */
export async function drive(run: Run, flow: () => unknown, outside: Outside): Promise<RunResult> {
  noteRunBegan(run)
  try {
    return await driveToEnd(run, flow, outside)
  } finally {
    noteRunEnded(run)
  }
}

async function driveToEnd(run: Run, flow: () => unknown, { signal, crash, beforeEnd }: Outside): Promise<RunResult> {
  const listening = new AbortController()
  // A server may give one signal to many runs, and Node would take their listeners on it for a leak.
  const own = signal && AbortSignal.any([signal])
  whenAborted(own, listening.signal, (reason) => run.stop({ status: 'interrupted', reason: whyInterrupted(reason) }))
  whenAborted(crash, listening.signal, (error) => fail(run, error))
  run.enforceCaps()
  void call(run, flow)

  const first = await run.stopped
  listening.abort()
  // Whatever the stop has set off gets to run before the steps are looked at.
  await nextTurn()
  const isCutShort = first.status === 'interrupted' || first.status === 'aborted'
  await run.root.grace(isCutShort ? STOP_GRACE_SECONDS : GRACE_SECONDS)
  if (isCutShort) await runStopHandlers(run)

  const ending = run.ending ?? first
  if (ending.status === 'halted' && !run.recorder.hasWritten) {
    run.starts.discard()
    throw ending.error
  }
  if (ending.status === 'completed') {
    warnOfUnasked(run)
    warnOfCutOff(run)
    run.attached(Unawaited).warn()
  }
  beforeEnd?.()
  run.starts.writeAll()
  const end = endEntry(run, ending)
  run.recorder.write(end)
  await run.recorder.close()
  if (ending.status === 'halted') throw ending.error
  return resultOf(run.id, end, run.values)
}

/** The result that an `end` record stands for. */
export function resultOf(id: string, end: EndEntry, values: ValueStore): RunResult {
  const { status, output, reason = '', error, waiting = [], spend } = end
  if (status === 'completed') {
    return { id, status, output: values.recorded(output), spend }
  }
  if (status === 'waiting') return { id, status, reason, waiting, spend }
  const thrown = error !== undefined && { error: rebuildThrown(values.recorded(error)) }
  return { id, status, reason, ...thrown, spend }
}

async function call(run: Run, flow: () => unknown): Promise<void> {
  await run.replay.begin()
  if (run.ending) return
  try {
    const output = encode(await run.root.within(flow), "the flow's result")
    if (run.envelope.max_seconds !== undefined) await pausesKnown()
    run.checkClock()
    run.stop({ status: 'completed', output })
  } catch (error) {
    fail(run, error)
  }
}

function fail(run: Run, error: unknown): void {
  run.stop({ status: 'failed', error, causes: run.failures.causesOf(error, run.root) })
}

/** The reason that a bare `abort()` gives says "aborted", which here means a breach. */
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

/** A completed run is never resumed, so nobody will be asked about these. */
function warnOfCutOff(run: Run): void {
  for (const { id, isInDoubt } of run.root.tree()) {
    if (!isInDoubt) continue
    run.warn(
      'once_cut_off',
      `The flow returned before the once step ${id} had, so it may or may not have taken effect.`,
      id,
    )
  }
}

function stepOf(run: Run, ending: Ending): string | undefined {
  if (ending.status === 'aborted') return ending.breach.step
  if (ending.status === 'waiting') return ending.waiting[0]?.id
  return (ending.status === 'failed' && ending.causes?.[0]) || run.stoppedAt
}

function endEntry(run: Run, ending: Ending): EndEntry {
  const status = ending.status === 'halted' ? 'failed' : ending.status
  const { spend, settings, recorder } = run
  const end: EndEntry = { type: 'end', status, spend, envelope_id: settings.envelope_id }
  const because = (reason: string): EndEntry => ({
    ...end,
    reason: clip(maskText(reason), 4000),
    step: stepOf(run, ending),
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
        ...because(`a person is needed at ${listOf(ending.waiting.map(({ id }) => id))}`),
        waiting: ending.waiting,
        caused_by: ending.causes,
      }
    case 'interrupted':
      return because(ending.reason)
  }
}
