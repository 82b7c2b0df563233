// The watchdog is a process apart from the runner, so nothing that a flow does can keep it from its deadline. It also
// keeps the mirror, whose keys the runner never sees.
import { spawn, type ChildProcess } from 'node:child_process'
import { once } from 'node:events'
import { z } from 'zod'
import { Lock, LockedJournal, type WarnEntry } from '../../run/index.js'
import { delay } from '../../timers.js'
import { endProcesses, halt } from './halt.js'
import { withLog } from './launcher.js'
import { orderSchema, type Order } from './protocol.js'
import { roleArgs } from './roles.js'
import type { Stay } from './stay.js'

/** What a watchdog sends its runner: first what to do, and then any warnings to journal. */
export const messageSchema = z.union([
  z.object({ revisions: orderSchema.shape.revisions }),
  z.object({ warning: z.object({ code: z.string(), message: z.string() }) }),
])

export interface WatchOptions {
  /** Aborting this stops the run, for the signal's reason unless the stay has a note of another. */
  signal: AbortSignal
  /** Called once the stay shows that it is being watched. */
  onBegun?: () => void
}

/** Runs a stay's run until it ends or must be ended. Nothing that the run started is left afterwards. */
export async function watch(stay: Stay, order: Order, { signal, onBegun }: WatchOptions): Promise<void> {
  const lock = await Lock.acquire(stay.watchFolder)
  lock.keepAlive(() => undefined)
  const over = new AbortController()
  try {
    stay.beginWatch({ v: 1, deadline: order.deadline, after: stay.read().records.length })
    onBegun?.()
    const mirror = order.mirror && (await (await import('../mirror/mirroring.js')).Mirroring.open(stay, order.mirror))
    const runner = startRunner(stay, order)
    const exited = once(runner, 'exit')
    const mirroring = mirror?.keepUp(over.signal, (warning) => tell(runner, { warning }))

    const reason = await Promise.race([
      exited.then(() => undefined),
      passing(order.deadline, AbortSignal.any([signal, over.signal])).then(
        () => `the deadline of ${order.deadline} has passed`,
        () => stay.noted('stop') ?? String(signal.reason),
      ),
      ...(mirroring ? [mirroring] : []),
    ])
    over.abort()
    if (reason !== undefined) await halt(stay, reason)
    await endProcesses(stay.folder, stay.mark)
    await exited
    if (reason === undefined && runner.signalCode) await warn(stay, diedOf(runner.signalCode))

    await mirroring
    const failure = await mirror?.finish()
    if (failure) await warn(stay, failure)
  } finally {
    over.abort()
    lock.release()
  }
}

function startRunner(stay: Stay, { revisions }: Order): ChildProcess {
  const runner = withLog(stay, (log) =>
    spawn(process.execPath, roleArgs('run', stay), {
      cwd: stay.read().settings.workspace,
      env: { ...process.env, [stay.mark]: '1' },
      detached: true,
      stdio: ['ignore', log, log, 'ipc'],
    }),
  )
  tell(runner, { revisions })
  return runner
}

function tell(runner: ChildProcess, message: z.infer<typeof messageSchema>): void {
  // A runner that has gone needs telling no more.
  runner.send(message, () => undefined)
}

/** It looks at the clock, since timers stand still while a machine is suspended. */
async function passing(deadline: string, signal: AbortSignal): Promise<void> {
  while (Date.now() < Date.parse(deadline)) await delay(0.25, signal)
}

function diedOf(signal: NodeJS.Signals): Omit<WarnEntry, 'type'> {
  const hint = signal === 'SIGKILL' ? ', as happens when a machine runs out of memory' : ''
  return { code: 'runner_died', message: `The runner was ended by ${signal}${hint}.` }
}

function warn(stay: Stay, warning: Omit<WarnEntry, 'type'>): Promise<void> {
  return LockedJournal.hold(stay.folder, (custody) => custody.append({ type: 'warn', ...warning }))
}
