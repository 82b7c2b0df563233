// The entry point on a host, which is for Stepbook alone to call: `serve VERB`, or `watch|job|run ID HOME`.
import { Refusal } from '../errors.js'
import { isVerb, RemoteRunDir, serve } from '../remote/index.js'
import { exitCodeOf, explain } from './report.js'
import { exit, Screen } from './screen.js'

async function dispatch([role, subject = '', home = '']: string[]): Promise<void> {
  if (role === 'serve' && isVerb(subject)) {
    return serve(subject, process.stdin, process.stdout)
  }
  const runDir = new RemoteRunDir({ id: subject, home })
  if (role === 'run') return (await import('./host/run.js')).runUnderWatchdog(runDir)
  if (role !== 'watch' && role !== 'job') throw new Refusal('usage', 'this is for "stepbook remote" to call.')
  const { watchAsJob, watchDetached } = await import('./host/watch.js')
  await (role === 'job' ? watchAsJob(runDir) : watchDetached(runDir)).catch((error: unknown) => {
    runDir.writeRefusal(error)
    throw error
  })
}

for (const stream of [process.stdout, process.stderr]) stream.on('error', () => undefined)
await dispatch(process.argv.slice(2)).catch((error: unknown) => {
  new Screen().print(...explain(error))
  process.exitCode = exitCodeOf(error)
})
await exit()
