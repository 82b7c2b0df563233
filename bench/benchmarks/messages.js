import fs from 'node:fs'
import path from 'node:path'
import { createInterface } from 'node:readline'
import { setTimeout as sleep } from 'node:timers/promises'
import { runFlow, sendMessage } from '../../dist/index.js'
import { launch } from '../harness/processes.js'
import { Sample } from '../harness/samples.js'
import { measured, single, under } from '../harness/table.js'
import { chat, envelope } from '../messages/flow.js'

const PARKED = 10_000
const MESSAGES = 30
const IDLE_SECONDS = 30

export const messages = {
  title: 'Messages, and a worker with 10,000 parked runs',

  async measure(lab) {
    const dir = lab.newFolder()
    const live = start('live', dir)
    await until(() => fs.existsSync(path.join(dir, 'runs/live/inbox')))
    const toLive = await latencies(live, dir, () => 'live')
    live.kill()

    const parked = await parkedRuns(lab.newFolder())
    const began = performance.now()
    const worker = start('worker', parked)
    const queue = path.join(parked, '.queue')
    await until(() => fs.existsSync(queue) && fs.readdirSync(queue).length === PARKED)
    const indexSeconds = (performance.now() - began) / 1000
    await sleep(3000)
    const before = await worker.usage()
    await sleep(IDLE_SECONDS * 1000)
    const after = await worker.usage()
    const toParked = await latencies(worker, parked, (index) => String(index * 300))
    worker.kill()

    return [
      measured('From `sendMessage` to a live run in another process, ms', toLive, under(50)),
      measured('The same to a parked run, through the worker, ms', toParked, under(250)),
      single('The worker starts and builds its index, seconds', indexSeconds),
      single('Its peak resident memory, MB', after.peakMb, under(150)),
      single('Its CPU when idle, % of a core', (after.cpuMs - before.cpuMs) / (IDLE_SECONDS * 10), under(1)),
    ]
  },
}

function start(role, dir) {
  const { child, kill } = launch(
    [process.execPath, path.join(import.meta.dirname, '../messages/trial.js'), role, dir],
    dir,
  )
  child.stderr.pipe(process.stderr)
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]()
  const next = async () => JSON.parse((await lines.next()).value)
  return { kill, next, usage: () => (child.kill('SIGUSR2'), next()) }
}

async function latencies(receiver, dir, runOf) {
  const times = []
  for (let index = 0; index < MESSAGES; index++) {
    await sendMessage(runOf(index), 'message', process.hrtime.bigint(), { dir })
    times.push(await receiver.next())
    await sleep(100)
  }
  return new Sample(times)
}

/** Parks one run, and copies it. */
async function parkedRuns(dir) {
  await runFlow(chat, { id: '0', dir, envelope, park: true })
  const journal = fs.readFileSync(path.join(dir, 'runs/0/journal.ndjson'), 'utf8')
  for (let id = 1; id < PARKED; id++) {
    fs.mkdirSync(path.join(dir, `runs/${id}`))
    fs.writeFileSync(path.join(dir, `runs/${id}/journal.ndjson`), journal.replace('"id":"0"', `"id":"${id}"`))
  }
  return dir
}

async function until(check) {
  while (!check()) await sleep(200)
}
