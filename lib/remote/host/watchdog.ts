// The watchdog is a separate process from the runner, so nothing that a flow does can make it miss its deadline. It
// also updates the mirror, whose keys the runner never sees.
import { spawn, type ChildProcess } from 'node:child_process'
import { once } from 'node:events'
import { z } from 'zod'
import { Lock, LockedJournal, type WarnEntry } from '../../run/index.js'
import { delay } from '../../timers.js'
import { roleArgs, withLog } from './launcher.js'
import { MirrorSync } from './mirror-sync.js'
import type { RemoteRunDir } from './run-dir.js'
import { endProcesses, stopRun } from './stop.js'
import { watchdogConfigSchema, type WatchdogConfig } from './watchdog-config.js'

/** What a watchdog sends its runner: first what to do, and then any warnings to journal. */
export const messageSchema = z.union([
  z.object({ revisions: watchdogConfigSchema.shape.revisions }),
  z.object({ warning: z.object({ code: z.string(), message: z.string() }) }),
])

interface WatchOptions {
  /** Aborting this stops the run. The reason is that of the `stop` note, or else the signal's. */
  signal: AbortSignal
  /** Called once the run directory shows that it is being watched. */
  onBegun?: () => void
}

/** Runs a run until it ends or must be stopped. No process that the run started is left afterwards. */
export async function watch(
  runDir: RemoteRunDir,
  config: WatchdogConfig,
  { signal, onBegun }: WatchOptions,
): Promise<void> {
  const lock = await Lock.acquire(runDir.watchFolder)
  lock.keepAlive(() => undefined)
  const over = new AbortController()
  try {
    runDir.beginWatch({ v: 1, deadline: config.deadline, after: runDir.read().records.length })
    onBegun?.()
    const mirror = config.mirror && (await MirrorSync.open(runDir, config.mirror))
    const runner = startRunner(runDir, config)
    const exited = once(runner, 'exit')
    const syncing = mirror?.syncUntil(over.signal, (warning) => sendTo(runner, { warning }))

    const reason = await Promise.race([
      exited.then(() => undefined),
      untilDeadline(config.deadline, AbortSignal.any([signal, over.signal])).then(
        () => `the deadline of ${config.deadline} has passed`,
        () => runDir.readNote('stop') ?? String(signal.reason),
      ),
      ...(syncing ? [syncing] : []),
    ])
    over.abort()
    if (reason !== undefined) await stopRun(runDir, reason)
    await endProcesses(runDir.folder, runDir.mark)
    await exited
    if (reason === undefined && runner.signalCode) await warn(runDir, diedOf(runner.signalCode))

    await syncing
    const failure = await mirror?.finish()
    if (failure) await warn(runDir, failure)
  } finally {
    over.abort()
    lock.release()
  }
}

function startRunner(runDir: RemoteRunDir, { revisions }: WatchdogConfig): ChildProcess {
  const runner = withLog(runDir, (log) =>
    spawn(process.execPath, roleArgs('run', runDir), {
      cwd: runDir.read().settings.workspace,
      env: { ...process.env, [runDir.mark]: '1' },
      detached: true,
      stdio: ['ignore', log, log, 'ipc'],
    }),
  )
  sendTo(runner, { revisions })
  return runner
}

function sendTo(runner: ChildProcess, message: z.infer<typeof messageSchema>): void {
  // An error only means that the runner has exited.
  runner.send(message, () => undefined)
}

/** Polls the clock, since timers pause while a machine is suspended. */
async function untilDeadline(deadline: string, signal: AbortSignal): Promise<void> {
  while (Date.now() < Date.parse(deadline)) await delay(0.25, signal)
}

function diedOf(signal: NodeJS.Signals): Omit<WarnEntry, 'type'> {
  const hint = signal === 'SIGKILL' ? ', as happens when a machine runs out of memory' : ''
  return { code: 'runner_died', message: `The runner was ended by ${signal}${hint}.` }
}

function warn(runDir: RemoteRunDir, warning: Omit<WarnEntry, 'type'>): Promise<void> {
  return LockedJournal.hold(runDir.folder, (journal) => journal.append({ type: 'warn', ...warning }))
}
