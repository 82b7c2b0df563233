import fs from 'node:fs'
import path from 'node:path'
import { setTimeout as wait } from 'node:timers/promises'
import {
  ask,
  enqueueFlow,
  listRuns,
  onStop,
  readJournal,
  receive,
  sendMessage,
  sleep,
  startWorker,
  step,
} from 'stepbook'
import t from 'tap'
import { DAY, gate, mailHarness } from '../support/messages.js'
import { ROOMY, until, untilAborted } from '../support/run.js'

t.jobs = 4

/** Resolves once the worker has looked at every run that was there before, since it takes those that are due first. */
async function caughtUp(h, worker) {
  const id = await enqueueFlow(probe, { dir: h.dir, envelope: ROOMY })
  await until(() => worker.ends.some((end) => end.id === id))
  await wait(100)
}
const probe = () => 'here'

t.test('a worker wakes a run for its time, a message, an answer and a timeout, and parks it in between', async (t) => {
  const h = mailHarness(t)
  const flow = async () => [
    await sleep('nap', 0.3),
    await receive('m'),
    await ask('q', 'Well?'),
    await ask('timed', 'Quick?', { timeoutSeconds: 0.3, default: 'no' }),
  ]
  await h.run(flow)
  const { ends } = h.worker({ flows: [flow] })
  await until(() => ends.at(-1)?.waiting?.[0].id === 'm')
  await h.send('m', 1)
  await until(() => ends.at(-1).waiting?.[0].id === 'q')
  await h.answer('q', 2)
  await until(() => ends.at(-1).status === 'completed')
  t.strictSame(ends.at(-1).output, [undefined, 1, 2, 'no'])
  await until(() => fs.readdirSync(path.join(h.dir, '.queue')).length === 0)
})

t.test('it leaves runs that failed, were aborted or interrupted, are not due, or whose flow it lacks', async (t) => {
  const h = mailHarness(t)
  const flow = (input) => {
    if (input === 'failed') throw new Error('no')
    return input === 'aborted'
      ? step('a', () => 1, { reserve: { rounds: 9999 } })
      : Promise.race([receive('m'), sleep('nap', DAY)])
  }
  for (const input of ['failed', 'aborted', 'other-name']) await h.run(flow, { id: input, input })
  await h.run(flow, { id: 'interrupted', signal: AbortSignal.abort() })
  await h.run(
    function unknown() {
      return receive('m')
    },
    { id: 'unknown' },
  )
  const worker = h.worker({ flows: [flow, probe] })
  for (const id of ['failed', 'aborted', 'interrupted', 'unknown']) await sendMessage(id, 'm', 1, { dir: h.dir })
  await sendMessage('other-name', 'other', 1, { dir: h.dir })
  await caughtUp(h, worker)
  t.strictSame([worker.ends.map(({ output }) => output), worker.errors], [['here'], []])

  h.worker({ flows: { unknown: () => receive('m') } })
  await h.untilStatus('completed', 'unknown')
})

t.test('two workers share the runs, each up to its concurrency, and none is run twice', async (t) => {
  const h = mailHarness(t)
  const [ran, going] = [[], { a: 0, b: 0, most: 0 }]
  const flowOn = (name) => (input) =>
    step('work', async () => {
      going.most = Math.max(going.most, ++going[name])
      await wait(40)
      going[name]--
      ran.push(input)
    })
  const inputs = [...Array(24).keys()]
  for (const input of inputs) await enqueueFlow(probe, { dir: h.dir, envelope: ROOMY, input })
  const workers = ['a', 'b'].map((name) => h.worker({ flows: { probe: flowOn(name) }, concurrency: 3 }))
  await until(async () => (await listRuns({ dir: h.dir, status: 'completed' })).length === inputs.length)
  t.strictSame(
    ran.toSorted((a, b) => a - b),
    inputs,
  )
  t.ok(going.most > 1 && going.most <= 3)
  t.ok(workers.every(({ ends, errors }) => ends.length > 0 && errors.length === 0))
})

t.test('a worker that stops lets a step finish and starts no other, and the next one goes on', async (t) => {
  const h = mailHarness(t)
  const { opened, open } = gate()
  const did = []
  const flow = async () => {
    onStop('clean', () => did.push('cleaned'))
    await step('pay', () => opened.then(() => did.push('paid')), { once: true })
    await step('ship', () => did.push('shipped'))
  }
  await enqueueFlow(flow, { id: 'test', dir: h.dir, envelope: ROOMY })
  const first = h.worker({ flows: [flow] })
  await h.untilStarted('pay')
  const stopped = first.stop()
  await wait(100).then(open)
  await stopped
  t.match([did, await h.overview()], [{ length: 1 }, { status: 'waiting', wakes_at: String }])
  h.worker({ flows: [flow] })
  await h.untilStatus('completed')
  t.strictSame(did, ['paid', 'shipped'])
})

t.test('a step that outlasts the hand-back is left for the next worker', async (t) => {
  const h = mailHarness(t)
  await enqueueFlow(probe, { id: 'test', dir: h.dir, envelope: ROOMY })
  const first = h.worker({ flows: { probe: () => step('work', untilAborted) } })
  await h.untilStarted('work')
  await first.stop()
  h.worker({ flows: { probe: () => step('work', () => 1) } })
  await t.resolves(h.untilStatus('completed'))
})

t.test('a run that a deploy has changed stays as it is, with the reason, until a worker keeps its steps', async (t) => {
  const h = mailHarness(t)
  const flowOf = (version) => ({ chat: () => step('a', version, String).then(() => receive('m')) })
  await h.run(flowOf(1).chat)
  await h.send('m', 1)
  const before = await h.records()
  const strict = h.worker({ flows: flowOf(2) })
  await until(() => strict.errors.length > 0)
  await strict.stop()
  t.match(strict.errors, [{ id: 'test', code: 'changed_step' }])
  t.strictSame(await h.records(), before)
  h.worker({ flows: flowOf(2), onChanged: 'keep' })
  await h.untilStatus('completed')
})

t.test('a worker runs the handlers of a parked run that is cancelled', async (t) => {
  const h = mailHarness(t)
  const cleaned = []
  const flow = () => (onStop('clean', () => cleaned.push(1)), sleep('nap', DAY))
  await h.run(flow)
  await h.cancel()
  h.worker({ flows: [flow] })
  await h.untilStatus('cancelled')
  t.strictSame(cleaned, [1])
})

t.test('an idle worker opens no journal, and rebuilds an index that is deleted', async (t) => {
  const h = mailHarness(t)
  const flow = () => Promise.race([receive('m'), sleep('nap', DAY)])
  await h.run(flow)
  const worker = h.worker({ flows: [flow, probe] })
  await caughtUp(h, worker)
  fs.renameSync(h.journal, `${h.journal}.aside`)
  fs.writeFileSync(h.journal, 'Reading this would be reported.\n')
  await wait(2200)
  t.strictSame(worker.errors, [])
  fs.renameSync(`${h.journal}.aside`, h.journal)

  fs.rmSync(path.join(h.dir, '.queue'), { recursive: true })
  await h.send('m', 1)
  await h.untilStatus('completed')
  t.equal((await readJournal('test', { dir: h.dir })).at(-1).output, 1)
})

t.test('a damaged run is reported, and stops no other', async (t) => {
  const h = mailHarness(t)
  await h.run(() => receive('m'))
  fs.appendFileSync(h.journal, 'not a record\n')
  const worker = h.worker({ flows: [probe] })
  await caughtUp(h, worker)
  t.match(worker.errors, [{ id: 'test', code: 'damaged_journal' }])
})

t.test('bad options are refused before it starts', async (t) => {
  const { dir } = mailHarness(t)
  const { signal } = new AbortController()
  await t.rejects(startWorker({ dir }), { code: 'bad_option', message: /signal/ })
  await t.rejects(startWorker({ dir, signal, concurrency: 0 }), { code: 'bad_option' })
  await t.rejects(startWorker({ dir, signal, flows: [() => 1, () => 2] }), { code: 'bad_option', message: /named/ })
  await t.rejects(startWorker({ dir, signal, flows: ['missing.ts'] }), { code: 'bad_flow' })
})
