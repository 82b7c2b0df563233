// The entry point on a box, which is for Stepbook alone to call: `serve VERB`, or `watch|job|run ID HOME`.
import fs from 'node:fs'
import { json } from 'node:stream/consumers'
import { Refusal } from '../errors.js'
import { isVerb, orderSchema } from '../remote/box/protocol.js'
import { noteRefusal } from '../remote/box/refusal.js'
import { serve } from '../remote/box/serve.js'
import { Stay } from '../remote/box/stay.js'
import { messageSchema, watch } from '../remote/box/watchdog.js'
import { optionsOf } from '../remote/revisions.js'
import { WARNING_SIGNAL } from '../remote/slurm/batch.js'
import { serveJob } from '../remote/slurm/job.js'
import { resumeRun } from '../run/resume.js'
import { attend } from './attend.js'
import { exitCodeOf, explain } from './report.js'
import { exit, Screen } from './screen.js'

/** The pipe that a watchdog closes to say that its watch has begun. */
const READY = 3

async function watchStay(stay: Stay): Promise<void> {
  const stop = new AbortController()
  for (const name of ['SIGTERM', 'SIGINT']) process.on(name, () => stop.abort(`the watchdog got ${name}`))
  process.on('SIGHUP', () => undefined)
  const order = orderSchema.parse(await json(process.stdin))
  await watch(stay, order, { signal: stop.signal, onBegun: () => fs.closeSync(READY) }).catch(noting(stay))
}

async function watchAsJob(stay: Stay): Promise<void> {
  const [warning, end] = [new AbortController(), new AbortController()]
  process.on(WARNING_SIGNAL, () => warning.abort()).on('SIGTERM', () => end.abort())
  const isWell = await serveJob(stay, { warned: warning.signal, terminated: end.signal }).catch(noting(stay))
  process.exitCode = isWell ? 0 : 1
}

async function runStay(stay: Stay): Promise<void> {
  const first = messageSchema.parse(await new Promise((resolve) => process.once('message', resolve)))
  if (!('revisions' in first)) throw new Refusal('usage', 'a runner needs its watchdog.')
  const { baseUrl, ...revisions } = optionsOf(first.revisions)

  const stop = new AbortController()
  // No run goes on without a deadline.
  process.on('disconnect', () => stop.abort('its watchdog was killed'))
  await attend({}, (options, terminal) => {
    options.signal?.addEventListener('abort', () => stop.abort(stay.noted('stop') ?? options.signal?.reason))
    const onOpen: typeof terminal.onOpen = (run) => {
      terminal.onOpen?.(run)
      process.on('message', (raw) => {
        const message = messageSchema.parse(raw)
        if ('warning' in message) run.warn(message.warning.code, message.warning.message)
      })
      // The channel alone must not keep alive a flow that is stuck.
      process.channel?.unref()
    }
    const resuming = { ...options, ...revisions, id: stay.id, dir: stay.dir, signal: stop.signal }
    return resumeRun(undefined, resuming, { ...terminal, baseUrl, onOpen }).catch(noting(stay))
  })
}

function noting(stay: Stay): (error: unknown) => never {
  return (error) => {
    noteRefusal(stay, error)
    throw error
  }
}

const [role, subject = '', home = ''] = process.argv.slice(2)
for (const stream of [process.stdout, process.stderr]) stream.on('error', () => undefined)
try {
  if (role === 'serve' && isVerb(subject)) await serve(subject, process.stdin, process.stdout)
  else if (role === 'watch') await watchStay(new Stay({ id: subject, home }))
  else if (role === 'job') await watchAsJob(new Stay({ id: subject, home }))
  else if (role === 'run') await runStay(new Stay({ id: subject, home }))
  else throw new Refusal('usage', 'this is for "stepbook remote" to call.')
} catch (error) {
  new Screen().print(...explain(error))
  process.exitCode = exitCodeOf(error)
}
await exit()
