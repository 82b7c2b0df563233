import { duration, fromNow } from '../../../formats/numbers.js'
import type { Row, Segment } from '../../api-types.js'
import { asOnTerminal } from '../step/terminal.js'
import { secondsOf } from './axis.js'

/** The status that tells a person most. A command that exited with 1 has completed, but it shows as failed. */
export function statusOf({ kind, status, outcome }: Row): string {
  return outcome ?? (kind === 'sleep' && (status === 'running' || status === 'waiting') ? 'sleeping' : status)
}

/** For how long a step has run. Nothing records the moment of a crash, so across one this is only a lower bound. */
export function durationOf(row: Row, segments: readonly Segment[], now: number): string {
  const { start, end = Infinity } = row
  const seconds = secondsOf(row, segments, now)
  if (!segments.some(({ to, ending }) => ending === 'crashed' && start <= to && to < end)) return duration(seconds)
  return seconds < 1 && row.status === 'unfinished' ? 'cut off' : `≥ ${duration(seconds)}`
}

/** What a step does at its wake time. */
export function wakeVerb({ kind }: Row): string {
  return kind === 'ask' || kind === 'receive' ? 'times out' : 'wakes'
}

/** A row's note, with an experiment's verdict or when it wakes. */
export function noteOf(row: Row): string {
  const { kind, outcome, wakes_at } = row
  // An error may quote a command's output. A tool's note quotes its input, of which nothing may be hidden.
  const note = kind === 'tool' ? row.note : asOnTerminal(row.note ?? '')
  if (outcome === 'kept' || outcome === 'reverted' || outcome === 'rejected') return `${outcome}, ${note}`
  const when = wakes_at && fromNow(wakes_at)
  return [note, when === 'due' ? when : when && `${wakeVerb(row)} ${when}`].filter(Boolean).join(', ')
}
