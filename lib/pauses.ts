// Measures the time for which this process was suspended, as by Ctrl-Z: a gap in a heartbeat that ends with SIGCONT.
import { setTimeout as sleep } from 'node:timers/promises'

const HEARTBEAT_MS = 100
/** Overdue timers run before a signal handler does, so a gap stays unconfirmed for this long. */
const SIGNAL_MS = 50

let pausedMs = 0
let unconfirmedMs = 0
let watch: { users: number; timer: NodeJS.Timeout; at: number; cpu: NodeJS.CpuUsage } | undefined

/** Like `performance.now()`, minus the pauses detected so far. */
export function runningNow(): number {
  return performance.now() - pausedMs
}

/** Recent time that `runningNow` counts, but that is not yet known to be a pause or a blocking call. */
export function unconfirmedPauseMs(): number {
  return unconfirmedMs + idleSinceHeartbeat()
}

/** Resolves once every recent gap has been classified as a pause or not. */
export async function pausesKnown(): Promise<void> {
  while (unconfirmedPauseMs() > 0) await sleep(SIGNAL_MS)
}

/** Watches for pauses until the returned function is called. */
export function watchPauses(): () => void {
  if (!watch) process.on('SIGCONT', onContinue)
  const current = (watch ??= { users: 0, timer: setInterval(onHeartbeat, HEARTBEAT_MS).unref(), ...heartbeat() })
  current.users++
  return () => {
    if (--current.users > 0) return
    clearInterval(current.timer)
    process.off('SIGCONT', onContinue)
    watch = undefined
  }
}

function heartbeat(): { at: number; cpu: NodeJS.CpuUsage } {
  return { at: performance.now(), cpu: process.cpuUsage() }
}

/** How long the next heartbeat has been overdue, excluding CPU time. */
function idleSinceHeartbeat(): number {
  const overdue = watch ? performance.now() - watch.at - HEARTBEAT_MS : 0
  if (!watch || overdue < HEARTBEAT_MS) return 0
  const { user, system } = process.cpuUsage(watch.cpu)
  return Math.max(0, overdue - (user + system) / 1000)
}

function onHeartbeat(): void {
  const idle = idleSinceHeartbeat()
  if (watch) Object.assign(watch, heartbeat())
  if (idle === 0) return
  unconfirmedMs = idle
  setTimeout(() => (unconfirmedMs = 0), SIGNAL_MS).unref()
}

function onContinue(): void {
  pausedMs += unconfirmedPauseMs()
  unconfirmedMs = 0
  if (watch) Object.assign(watch, heartbeat())
}
