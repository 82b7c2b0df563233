// The program that quick-start.js takes a snapshot of. Each process that starts from it runs or resumes the chaos flow.
import { AsyncLocalStorage } from 'node:async_hooks'
import fs from 'node:fs'
import { setTimeout as wait } from 'node:timers/promises'
import { startupSnapshot } from 'node:v8'
import { resumeFlow, runFlow } from 'stepbook'
import flow from '../../fixtures/chaos/flow.js'

const envelope = process.argv.at(-1)
const id = 'chaos'

startupSnapshot.setDeserializeMainFunction(async () => {
  const [verb, moment] = process.argv.slice(1)
  let hasTold = false
  const onRecord = () => (hasTold ||= fs.writeSync(2, 'working\n'))
  if (moment === 'early') onRecord()
  const { status, reason, output } = await (verb === 'start'
    ? runFlow(flow, { id, envelope, onRecord })
    : resumeFlow(flow, { id, onRecord }))
  if (status !== 'completed') throw new Error(reason)
  fs.writeSync(1, JSON.stringify(output))
})

void warmUp()

/** Runs and resumes the flow once, in the snapshot's own folder, so that the snapshot holds the code compiled. */
async function warmUp() {
  // Node 20 lacks this method while it builds a snapshot, and a snapshot cannot hold a storage that is in use.
  const lacksToSorted = !Array.prototype.toSorted
  Array.prototype.toSorted ??= function (compare) {
    return [...this].sort(compare)
  }
  const storages = new Set()
  const { run } = AsyncLocalStorage.prototype
  AsyncLocalStorage.prototype.run = function (...args) {
    storages.add(this)
    return run.apply(this, args)
  }

  await runFlow(flow, { id, envelope })
  const journal = `.stepbook/runs/${id}/journal.ndjson`
  const lines = fs.readFileSync(journal, 'utf8').split(/(?<=\n)/)
  fs.writeFileSync(journal, lines.slice(0, lines.length / 2).join(''))
  await resumeFlow(flow, { id })
  // Node keeps the time of its next timer in the snapshot, even that of the lock's cleared heartbeat. A process that
  // set its first timer later than that would never see one fire. So all of them are left to pass.
  await wait(2500)

  AsyncLocalStorage.prototype.run = run
  for (const storage of storages) storage.disable()
  if (lacksToSorted) delete Array.prototype.toSorted
}
