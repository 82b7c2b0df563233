import { formatSpend, tokens, NO_SPEND } from '../../envelope.js'
import { messageOf } from '../../errors.js'
import { isObject } from '../../formats/json.js'
import { clip } from '../../formats/phrases.js'
import { startOf, stepStatus, type LiveRun } from '../../inspect/index.js'
import type { PastStep } from '../../run/index.js'
import type { Row } from '../api-types.js'
import { deadlineOf } from '../waits.js'
import { unrecordedSeconds, wasInFlight } from './crash.js'
import { resultOf } from './outcome.js'

const BATCH = 2000
/** More than a line shows, since a search reads it too. */
const NOTE_CHARACTERS = 400

/** Returns each row once, and again whenever it changes. A completed step never changes, so it is not checked again. */
export class RowChanges {
  private seen = 0
  private readonly unsettled = new Map<string, string>()

  next(liveRun: LiveRun): Row[] {
    return [...this.batches(liveRun)].flat()
  }

  /** Each batch is made only when it is asked for, so that the first can be on its way meanwhile. */
  *batches(liveRun: LiveRun): Generator<Row[]> {
    const ids = [...this.unsettled.keys()].concat(liveRun.stepIds.slice(this.seen))
    this.seen = liveRun.stepIds.length
    const unrecorded = unrecordedSeconds(liveRun)
    for (let at = 0; at < ids.length; at += BATCH) {
      const steps = ids.slice(at, at + BATCH).map((id) => liveRun.history.get(id))
      const rows = steps.filter((step) => step !== undefined).map((step) => rowOf(liveRun, step, unrecorded))
      const changed = rows.filter((row) => this.hasChanged(row))
      if (changed.length > 0) yield changed
    }
  }

  private hasChanged(row: Row): boolean {
    if (row.status === 'completed') {
      this.unsettled.delete(row.id)
      return true
    }
    const [before, now] = [this.unsettled.get(row.id), JSON.stringify(row)]
    this.unsettled.set(row.id, now)
    return now !== before
  }
}

function rowOf(liveRun: LiveRun, step: PastStep, unrecorded: number): Row {
  const { id, kind, result } = step
  const status = stepStatus(liveRun, step)
  const isOpen = status === 'running' || status === 'waiting'
  const { outcome, note = result?.summary } = resultOf(step) ?? {}
  // An experiment's reason says enough.
  const more = outcome && step.group ? '' : noteOn(step, isOpen)
  const notes = step.failed ? [messageOf(result?.error)] : [note, more]
  const seconds = step.seconds + (wasInFlight(step) ? unrecorded : 0)
  return {
    id,
    kind,
    status,
    outcome,
    start: Math.round(startOf(liveRun, step)),
    end: result && Date.parse(result.at),
    seconds: Math.round(seconds * 1000) / 1000,
    note: clip(notes.filter(Boolean).join(', '), NOTE_CHARACTERS) || undefined,
    wakes_at: isOpen ? wakeTimeOf(liveRun, step) : undefined,
  }
}

function noteOn({ kind, input, result, spent }: PastStep, isOpen: boolean): string {
  if (kind === 'receive') {
    const hasTimedOut = typeof result?.wakes_at === 'string' && result.at >= result.wakes_at && !result.message_id
    return isOpen ? 'for a message' : hasTimedOut ? 'timed out' : ''
  }
  if (kind === 'tool') {
    const subject = Object.values(isObject(input) ? input : {}).find((value) => typeof value === 'string')
    return clip(subject ?? '', 80)
  }
  if (spent === NO_SPEND) return ''
  return kind === 'model' && spent.rounds === 1 ? tokens(spent) : formatSpend(spent)
}

/** A backoff or the pause between two polls has its time on record only once the run is parked. */
function wakeTimeOf({ history }: LiveRun, step: PastStep): string | undefined {
  return history.end?.waiting?.find(({ id }) => id === step.id)?.wakes_at ?? deadlineOf(step)
}
