import type { VNode } from 'preact'

const TICK = 'M3.5 8.5l3 3 6-7'
const CROSS = 'M4.5 4.5l7 7m0-7l-7 7'
const PAUSE = 'M6 4v8m4-8v8'
const ARROW = 'M4.5 11.5l7-7m-5.5 0h5.5v5.5'
const ALERT = 'M8 3.5v5.5m0 3.2v.1'

/** Each status has a shape as well as a colour. */
const ICONS = new Map<string, [tone: string, path: string]>([
  ['completed', ['good', TICK]],
  ['running', ['live', 'M8 3a5 5 0 1 1-5 5']],
  ['remote', ['live', ARROW]],
  ['moved', ['quiet', ARROW]],
  ['copied', ['quiet', TICK]],
  ['waiting', ['attention', 'M5.5 5.8a2.5 2.4 0 1 1 3.7 2.1c-.8.5-1.2.9-1.2 1.7m0 3v.1']],
  ['queued', ['quiet', PAUSE]],
  ['interrupted', ['quiet', PAUSE]],
  ['cancelled', ['quiet', CROSS]],
  ['unfinished', ['quiet', PAUSE]],
  ['failed', ['bad', CROSS]],
  ['aborted', ['bad', 'M8 3a5 5 0 1 0 0 10a5 5 0 0 0 0-10M4.5 11.5l7-7']],
  ['crashed', ['bad', 'M9 2.5l-4 6h6l-4 5']],
  ['damaged', ['bad', ALERT]],
  ['lost', ['bad', ALERT]],
  ['unreachable', ['attention', ALERT]],
  ['sleeping', ['live', 'M8 2.5a5.5 5.5 0 1 0 0 11a5.5 5.5 0 0 0 0-11M8 5.5V8l1.8 1.3']],
  ['kept', ['good', TICK]],
  ['reverted', ['quiet', 'M6 3L3 6l3 3M3 6h6.5a3.25 3.25 0 0 1 0 6.5H7']],
  ['rejected', ['attention', CROSS]],
  ['received', ['good', TICK]],
  ['skipped', ['attention', CROSS]],
  ['unread', ['live', 'M2.5 4h11v8h-11zM2.5 4.5L8 9l5.5-4.5']],
])

export function toneOf(status: string): string {
  return ICONS.get(status)?.[0] ?? 'quiet'
}

export function Mark({ status, isLabelled = true }: { status: string; isLabelled?: boolean }): VNode {
  const label = isLabelled ? { role: 'img' as const, 'aria-label': status } : { 'aria-hidden': true }
  return (
    <svg class={`mark ${toneOf(status)} ${status === 'running' ? 'turning' : ''}`} viewBox="0 0 16 16" {...label}>
      <path d={ICONS.get(status)?.[1] ?? ALERT} />
    </svg>
  )
}

export function Badge({ status }: { status: string }): VNode {
  return (
    <span class={`badge ${toneOf(status)}`}>
      <Mark status={status} isLabelled={false} />
      {status}
    </span>
  )
}
