import { spawn } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import path from 'node:path'
import { pipeline } from 'node:stream/promises'
import { isAlive } from '../../run/index.js'
import { slurmLauncher } from '../slurm/launcher.js'
import type { SlurmSettings } from '../slurm/settings.js'
import { ticketOf } from '../slurm/ticket.js'
import { halt, RUNNER_GRACE_SECONDS } from './halt.js'
import type { Order } from './protocol.js'
import { roleArgs } from './roles.js'
import type { Stay } from './stay.js'
import { until } from './until.js'

/** A way to have a box run a watchdog for a stay. */
export interface Launcher {
  /** Resolves once the watchdog is on its way, and `isActive` says so unless it has already ended. */
  start(stay: Stay, order: Order, env: Record<string, string>): Promise<void>
  /** Whether a watchdog is at work, or is still to come. */
  isActive(stay: Stay): Promise<boolean>
  /** Resolves once no process of the run is left. */
  stop(stay: Stay, reason: string): Promise<void>
}

/** A stay that has had a job is on a cluster, whether or not the caller says so. */
export function launcherOf(stay: Stay, slurm?: SlurmSettings): Launcher {
  return slurm || ticketOf(stay) ? slurmLauncher(slurm) : DETACHED
}

/** Opens the runner's log for a process to write in, and closes it here once that has started. */
export function withLog<Result>(stay: Stay, start: (fd: number) => Result): Result {
  fs.mkdirSync(path.dirname(stay.log), { recursive: true })
  const fd = fs.openSync(stay.log, 'a', 0o600)
  try {
    return start(fd)
  } finally {
    fs.closeSync(fd)
  }
}

/** A process in a session of its own, which outlives the connection. */
const DETACHED: Launcher = {
  async start(stay, order, env) {
    const child = withLog(stay, (log) =>
      spawn(process.execPath, roleArgs('watch', stay), {
        cwd: stay.home,
        env: { ...process.env, ...env },
        detached: true,
        stdio: ['pipe', log, log, 'pipe'],
      }),
    )
    await once(child, 'spawn')
    const [input, , , ready] = child.stdio
    // It closes this once its watch has begun, and so does its end.
    const hasBegun = ready && once(ready, 'close')
    if (ready && 'resume' in ready) ready.resume()
    if (input) await pipeline([JSON.stringify(order)], input)
    await hasBegun
    child.unref()
  },

  isActive: (stay) => Promise.resolve(stay.watchdog !== undefined),

  async stop(stay, reason) {
    const { watchdog } = stay
    if (watchdog && isAlive(watchdog)) {
      stay.note('stop', reason)
      process.kill(watchdog.pid, 'SIGTERM')
      await until(() => stay.watchdog === undefined, 3 * RUNNER_GRACE_SECONDS)
    }
    await halt(stay, reason)
  },
}
