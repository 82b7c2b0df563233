import fs from 'node:fs'
import { json } from 'node:stream/consumers'
import { orderSchema } from '../../remote/box/protocol.js'
import type { Stay } from '../../remote/box/stay.js'
import { watch } from '../../remote/box/watchdog.js'
import { WARNING_SIGNAL } from '../../remote/slurm/batch.js'
import { serveJob } from '../../remote/slurm/job.js'

/** The pipe that a watchdog closes to say that its watch has begun. */
const READY = 3

export async function watchStay(stay: Stay): Promise<void> {
  const stop = new AbortController()
  for (const name of ['SIGTERM', 'SIGINT']) process.on(name, () => stop.abort(`the watchdog got ${name}`))
  process.on('SIGHUP', () => undefined)
  const order = orderSchema.parse(await json(process.stdin))
  await watch(stay, order, { signal: stop.signal, onBegun: () => fs.closeSync(READY) })
}

export async function watchAsJob(stay: Stay): Promise<void> {
  const [warning, end] = [new AbortController(), new AbortController()]
  process.on(WARNING_SIGNAL, () => warning.abort()).on('SIGTERM', () => end.abort())
  const isWell = await serveJob(stay, { warned: warning.signal, terminated: end.signal })
  process.exitCode = isWell ? 0 : 1
}
