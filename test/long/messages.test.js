// PROPERTY_SEED and PROPERTY_RUNS vary the kills.
import { once } from 'node:events'
import path from 'node:path'
import { setTimeout as wait } from 'node:timers/promises'
import fc from 'fast-check'
import { enqueueFlow, listRuns, readJournal } from 'stepbook'
import t from 'tap'
import { cleanEnv, NODE, watch } from '../support/cli.js'
import { ROOMY, scratch, until } from '../support/run.js'

const PROGRAM = path.join(import.meta.dirname, '../support/mail-process.js')
const RUNS = ['one', 'two', 'three']
const COUNT = 40
const PROCESSES = [['sender', 'a'], ['sender', 'b'], ['answerer'], ['owner', 'one'], ['worker'], ['worker']]

const kills = fc.array(fc.record({ victim: fc.nat(PROCESSES.length - 1), afterMs: fc.nat(250) }), {
  minLength: 25,
  maxLength: 25,
})

async function play(t, plan) {
  const folder = scratch(t, { a: '', b: '' })
  const where = { dir: path.join(folder, 'store') }
  for (const id of RUNS) await enqueueFlow(function collect() {}, { ...where, id, envelope: ROOMY })
  const all = []
  function start([role, name]) {
    const settings = { where, runs: RUNS, count: COUNT, name, log: path.join(folder, String(name)) }
    const [command, ...args] = [...NODE, PROGRAM, role, JSON.stringify(settings)]
    const started = watch(command, args, { env: cleanEnv() })
    all.push(started)
    return { ...started, ready: once(started.child.stdout, 'data') }
  }

  const going = PROCESSES.map(start)
  try {
    for (const { victim, afterMs } of plan) {
      await going[victim].ready
      await wait(afterMs)
      going[victim].child.kill('SIGKILL')
      await going[victim].done
      going[victim] = start(PROCESSES[victim])
    }
    await until(async () => (await listRuns({ ...where, status: ['completed', 'failed'] })).length === RUNS.length)
  } finally {
    for (const { child } of going) child.kill('SIGKILL')
  }

  t.strictSame((await Promise.all(all.map(({ done }) => done))).map(({ stderr }) => stderr).filter(Boolean), [])
  const inOrder = [...Array(COUNT).keys()]
  for (const id of RUNS) {
    const records = await readJournal(id, where)
    const { output } = records.findLast(({ type }) => type === 'end')
    t.strictSame(output, { a: inOrder, b: inOrder, answer: id }, `${id} got each message once, in order`)
    const finished = records.filter(({ type }) => type === 'step').map((record) => record.id)
    t.equal(new Set(finished).size, finished.length, 'no finished step ran again')
  }
}

const { PROPERTY_SEED = '1', PROPERTY_RUNS = '3' } = process.env
for (const [index, plan] of fc
  .sample(kills, { seed: Number(PROPERTY_SEED), numRuns: Number(PROPERTY_RUNS) })
  .entries()) {
  t.test(`senders, owners and workers are killed: seed ${PROPERTY_SEED}, plan ${index + 1}`, (t) => play(t, plan))
}
