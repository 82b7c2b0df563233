import fs from 'node:fs'
import { json } from 'node:stream/consumers'
import { serveJob, WARNING_SIGNAL, watch, watchdogConfigSchema, type RemoteRunDir } from '../../remote/index.js'

/** The pipe that a watchdog closes to say that it is watching. */
const READY = 3

export async function watchDetached(runDir: RemoteRunDir): Promise<void> {
  const stop = new AbortController()
  for (const name of ['SIGTERM', 'SIGINT']) process.on(name, () => stop.abort(`the watchdog got ${name}`))
  process.on('SIGHUP', () => undefined)
  const config = watchdogConfigSchema.parse(await json(process.stdin))
  await watch(runDir, config, { signal: stop.signal, onBegun: () => fs.closeSync(READY) })
}

export async function watchAsJob(runDir: RemoteRunDir): Promise<void> {
  const [warning, end] = [new AbortController(), new AbortController()]
  process.on(WARNING_SIGNAL, () => warning.abort()).on('SIGTERM', () => end.abort())
  const hasCompleted = await serveJob(runDir, { warned: warning.signal, terminated: end.signal })
  process.exitCode = hasCompleted ? 0 : 1
}
