import { spawn } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import path from 'node:path'
import { pipeline } from 'node:stream/promises'
import { z } from 'zod'
import { StepbookError } from '../../errors.js'
import { isAlive } from '../../run/index.js'
import type { Address, RemoteRunDir } from './run-dir.js'
import { RUNNER_GRACE_SECONDS, stopRun } from './stop.js'
import { until } from './until.js'
import type { WatchdogConfig } from './watchdog-config.js'

/** If a runner takes longer than this to load its flow and replay its journal, the caller stops waiting for it. */
const START_WAIT_SECONDS = 60

/** A job, or one task of an array, as the queue has it. */
export const jobSchema = z.object({
  id: z.string(),
  state: z.string(),
  /** Why it waits, or why it was ended. */
  reason: z.string().optional(),
  node: z.string().optional(),
  requeues: z.number(),
  preempted: z.boolean(),
})

export type Job = z.infer<typeof jobSchema>

/** A run's latest submission to a scheduler. */
export interface Submission {
  /** How many records the journal had then. */
  after: number
  /** Left out once the scheduler has forgotten it. */
  job?: Job
  /** What to tell a person if the job has ended without writing a record. */
  whyNotStarted: string
}

/** Starts and stops a run's watchdog: as a plain process, or through a scheduler. */
export interface Launcher {
  /** Resolves once the run has begun, or is queued. `isActive` is then true, unless the run has already ended. */
  start(runDir: RemoteRunDir, config: WatchdogConfig, env: Record<string, string>): Promise<void>
  /** Whether a watchdog is running, or is queued to. */
  isActive(runDir: RemoteRunDir): Promise<boolean>
  /** Resolves once no process of the run is left. */
  stop(runDir: RemoteRunDir, reason: string): Promise<void>
  /** Only a scheduler's launcher has this. */
  submissionOf?(runDir: RemoteRunDir): Promise<Submission | undefined>
}

/** The arguments for Node that start this program again in another role. See lib/cli/host.ts. */
export function roleArgs(role: 'watch' | 'job' | 'run', { id, home }: Address): string[] {
  return [process.argv[1] ?? '', role, id, home]
}

/** Opens the runner's log for a process to write in, and closes it here once that has started. */
export function withLog<Result>(runDir: RemoteRunDir, start: (fd: number) => Result): Result {
  fs.mkdirSync(path.dirname(runDir.log), { recursive: true })
  const fd = fs.openSync(runDir.log, 'a', 0o600)
  try {
    return start(fd)
  } finally {
    fs.closeSync(fd)
  }
}

/** A process in a session of its own, which outlives the connection. */
export const detachedLauncher: Launcher = {
  async start(runDir, config, env) {
    const size = (): number => fs.statSync(runDir.journal).size
    const sizeBefore = size()
    await spawnWatchdog(runDir, config, env)
    const isDecided = await until(() => size() > sizeBefore || runDir.watchdog === undefined, START_WAIT_SECONDS)
    if (!isDecided || size() > sizeBefore) return
    throw (
      runDir.readRefusal() ?? new StepbookError('not_started', `the runner ended before it began. See ${runDir.log}.`)
    )
  },

  isActive: (runDir) => Promise.resolve(runDir.watchdog !== undefined),

  async stop(runDir, reason) {
    const { watchdog } = runDir
    if (watchdog && isAlive(watchdog)) {
      runDir.writeNote('stop', reason)
      process.kill(watchdog.pid, 'SIGTERM')
      await until(() => runDir.watchdog === undefined, 3 * RUNNER_GRACE_SECONDS)
    }
    await stopRun(runDir, reason)
  },
}

async function spawnWatchdog(runDir: RemoteRunDir, config: WatchdogConfig, env: Record<string, string>): Promise<void> {
  const child = withLog(runDir, (log) =>
    spawn(process.execPath, roleArgs('watch', runDir), {
      cwd: runDir.home,
      env: { ...process.env, ...env },
      detached: true,
      stdio: ['pipe', log, log, 'pipe'],
    }),
  )
  await once(child, 'spawn')
  const [input, , , ready] = child.stdio
  // The watchdog closes this pipe once it is watching, or when it exits.
  const hasBegun = ready && once(ready, 'close')
  if (ready && 'resume' in ready) ready.resume()
  if (input) await pipeline([JSON.stringify(config)], input)
  await hasBegun
  child.unref()
}
