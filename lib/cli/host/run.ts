import { Refusal } from '../../errors.js'
import { messageSchema, optionsOf, type RemoteRunDir } from '../../remote/index.js'
import { resumeRun } from '../../run/index.js'
import { runInForeground } from '../foreground.js'

/** Resumes a run on its host, as its watchdog directs. */
export async function runUnderWatchdog(runDir: RemoteRunDir): Promise<void> {
  const first = messageSchema.parse(await new Promise((resolve) => process.once('message', resolve)))
  if (!('revisions' in first)) throw new Refusal('usage', 'a runner needs its watchdog.')
  const { baseUrl, ...revisions } = optionsOf(first.revisions)

  const stop = new AbortController()
  // Without its watchdog, the run would have no deadline.
  process.on('disconnect', () => stop.abort('its watchdog was killed'))
  await runInForeground({ advises: false }, (options, hostOptions) => {
    options.signal?.addEventListener('abort', () => stop.abort(runDir.readNote('stop') ?? options.signal?.reason))
    const onOpen: typeof hostOptions.onOpen = (run) => {
      hostOptions.onOpen?.(run)
      process.on('message', (raw) => {
        const message = messageSchema.parse(raw)
        if ('warning' in message) run.warn(message.warning.code, message.warning.message)
      })
      // The channel alone must not keep alive a flow that is stuck.
      process.channel?.unref()
    }
    const resuming = { ...options, ...revisions, id: runDir.id, dir: runDir.dir, signal: stop.signal }
    return resumeRun(undefined, resuming, { ...hostOptions, baseUrl, onOpen }).catch((error: unknown) => {
      runDir.writeRefusal(error)
      throw error
    })
  })
}
