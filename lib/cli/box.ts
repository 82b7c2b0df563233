// The entry point on a box, which is for Stepbook alone to call: `serve VERB`, or `watch|job|run ID HOME`.
import { Refusal } from '../errors.js'
import { isVerb } from '../remote/box/protocol.js'
import { noteRefusal } from '../remote/box/refusal.js'
import { Stay } from '../remote/box/stay.js'
import { exitCodeOf, explain } from './report.js'
import { exit, Screen } from './screen.js'

async function play([role, subject = '', home = '']: string[]): Promise<void> {
  if (role === 'serve' && isVerb(subject)) {
    return (await import('../remote/box/serve.js')).serve(subject, process.stdin, process.stdout)
  }
  const stay = new Stay({ id: subject, home })
  if (role === 'run') return (await import('./box/run.js')).runStay(stay)
  if (role !== 'watch' && role !== 'job') throw new Refusal('usage', 'this is for "stepbook remote" to call.')
  const { watchAsJob, watchStay } = await import('./box/watch.js')
  await (role === 'job' ? watchAsJob(stay) : watchStay(stay)).catch((error: unknown) => {
    noteRefusal(stay, error)
    throw error
  })
}

for (const stream of [process.stdout, process.stderr]) stream.on('error', () => undefined)
await play(process.argv.slice(2)).catch((error: unknown) => {
  new Screen().print(...explain(error))
  process.exitCode = exitCodeOf(error)
})
await exit()
