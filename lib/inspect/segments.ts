import type { EndStatus } from '../run/index.js'
import type { LiveRun } from './live.js'

/** The part of a run that one process executed. Times are in milliseconds since 1970. */
export interface Segment {
  from: number
  /** The time of its last record. */
  to: number
  /** `copied` is what a fork kept of its original, `moved` ended with a handoff, and `damaged` cannot all be read. */
  ending: EndStatus | 'running' | 'crashed' | 'copied' | 'moved' | 'damaged'
}

/** The processes that a run has had, in order. */
export function segmentsOf({ records, runLevelRecords, status, damage }: LiveRun): Segment[] {
  const timeOf = (seq: number): number => Date.parse(records[seq - 1]?.at ?? '')
  const segments: Segment[] = []
  let began: number | undefined
  const close = (seq: number, ending: Segment['ending']): void => {
    if (began === undefined) return
    // A fork's header is newer than the records that it copied.
    const from = Math.min(timeOf(began), timeOf(Math.min(began + 1, seq)))
    if (seq > began || ending !== 'moved') segments.push({ from, to: timeOf(seq), ending })
    began = undefined
  }
  for (const record of runLevelRecords) {
    if (record.type === 'end') close(record.seq, record.status)
    if (record.type === 'fork') close(record.seq - 1, 'copied')
    if (record.type === 'handoff') close(record.seq - 1, 'moved')
    if (record.type === 'resume') close(record.seq - 1, 'crashed')
    if (record.type === 'run' || record.type === 'resume') began = record.seq
  }
  if (damage !== undefined) close(records.length, 'damaged')
  close(records.length, status === 'running' ? 'running' : status === 'remote' ? 'moved' : 'crashed')
  return segments
}
