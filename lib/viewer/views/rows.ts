import { formatSpend, tokens, NO_SPEND } from '../../envelope.js'
import { messageOf } from '../../errors.js'
import { isObject } from '../../formats/json.js'
import { clip } from '../../formats/phrases.js'
import { startOf, stepStatus, type LiveRun } from '../../inspect/index.js'
import type { PastStep } from '../../run/index.js'
import type { Row } from '../api-types.js'

const BATCH = 2000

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
    for (let at = 0; at < ids.length; at += BATCH) {
      const steps = ids.slice(at, at + BATCH).map((id) => liveRun.history.get(id))
      const rows = steps.filter((step) => step !== undefined).map((step) => rowOf(liveRun, step))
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

function rowOf(liveRun: LiveRun, step: PastStep): Row {
  const { id, kind, result, seconds } = step
  return {
    id,
    kind,
    status: stepStatus(liveRun, step),
    start: Math.round(startOf(liveRun, step)),
    end: result && Date.parse(result.at),
    seconds: Math.round(seconds * 1000) / 1000,
    note: noteOn(step) || undefined,
  }
}

function noteOn({ kind, input, result, spent }: PastStep): string {
  if (result?.error !== undefined) return clip(messageOf(result.error), 120)
  const output = result?.output
  if (kind === 'exec' && isObject(output)) return output.timedOut ? 'timed out' : `exit ${Number(output.exitCode)}`
  if (kind !== 'tool' && spent === NO_SPEND) return ''
  if (kind !== 'tool') return kind === 'model' && spent.rounds === 1 ? tokens(spent) : formatSpend(spent)
  const subject = Object.values(isObject(input) ? input : {}).find((value) => typeof value === 'string')
  return clip(subject ?? '', 80)
}
