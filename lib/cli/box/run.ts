import { Refusal } from '../../errors.js'
import { noteRefusal } from '../../remote/box/refusal.js'
import type { Stay } from '../../remote/box/stay.js'
import { messageSchema } from '../../remote/box/watchdog.js'
import { optionsOf } from '../../remote/revisions.js'
import { resumeRun } from '../../run/index.js'
import { runInForeground } from '../foreground.js'

/** Goes on with a stay's run, as its watchdog says. */
export async function runStay(stay: Stay): Promise<void> {
  const first = messageSchema.parse(await new Promise((resolve) => process.once('message', resolve)))
  if (!('revisions' in first)) throw new Refusal('usage', 'a runner needs its watchdog.')
  const { baseUrl, ...revisions } = optionsOf(first.revisions)

  const stop = new AbortController()
  // No run goes on without a deadline.
  process.on('disconnect', () => stop.abort('its watchdog was killed'))
  await runInForeground({ advises: false }, (options, terminal) => {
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
    return resumeRun(undefined, resuming, { ...terminal, baseUrl, onOpen }).catch((error: unknown) => {
      noteRefusal(stay, error)
      throw error
    })
  })
}
