import { AsyncLocalStorage } from 'node:async_hooks'
import fs from 'node:fs'
import { setTimeout as wait } from 'node:timers/promises'
import Bottleneck from 'bottleneck'
import pLimit from 'p-limit'
import PQueue from 'p-queue'
import { step } from 'stepbook'
import t from 'tap'
import { WALL_CLOCK } from '#lib/run/engine/clock.js'
import { startRun } from '#lib/run/lifecycle/start.js'
import { harness, ROOMY, until, untilAborted } from '../support/run.js'

/** Each makes a queue that runs one task at a time, and returns how to add a task and how to count those that wait. */
const QUEUES = {
  'p-queue': (queue = new PQueue({ concurrency: 1 })) => ({ add: queue.add.bind(queue), waiting: () => queue.size }),
  bottleneck: (queue = new Bottleneck({ maxConcurrent: 1 })) => ({
    add: queue.schedule.bind(queue),
    waiting: () => queue.queued(),
  }),
  'p-limit': (limit = pLimit(1)) => ({ add: limit, waiting: () => limit.pendingCount }),
}

function impatient({ dir, workspace }, flow) {
  const testHooks = { clock: { ...WALL_CLOCK, patienceSeconds: 0.1 } }
  return startRun(flow, { id: 'test', dir, workspace, envelope: ROOMY }, { testHooks })
}

/** Two runs add a task each. The second's waits behind the first's, and does not end before the first run has. */
async function twoRuns(t, { add, waiting }) {
  const [first, second] = [harness(t), harness(t)]
  let hasBegun = false
  const holdQueue = () => {
    hasBegun = true
    // A queue may take its time to accept a task. One that finds the queue free starts in its own run.
    return until(waiting)
  }
  const one = first.run(() => add(() => step('one', holdQueue)))
  await until(() => hasBegun)
  const flow = () => add(() => step('two', () => one.then(() => 2)))
  return { second, result: await impatient(second, flow), other: await one }
}

for (const [name, makeQueue] of Object.entries(QUEUES)) {
  t.test(`a run whose step ${name} has put into a run that is over fails, and does not hang`, async (t) => {
    const { second, result, other } = await twoRuns(t, makeQueue())
    t.equal(other.status, 'completed')
    t.match(result, { status: 'failed', error: { code: 'stranded_step' }, reason: new RegExp(`${name}.*bind`) })
    t.same(await second.warnings(), ['stranded_step'])
    t.match(await second.resume(() => step('two', () => 2)), { output: 2 })
  })

  t.test(`with AsyncLocalStorage.bind, ${name} leaves each step in its own run`, async (t) => {
    const { add, waiting } = makeQueue()
    const { second, result } = await twoRuns(t, { add: (task) => add(AsyncLocalStorage.bind(task)), waiting })
    t.match(result, { status: 'completed', output: 2 })
    t.match(await second.step('two'), { output: 2 })
    t.same(await second.warnings(), [])
  })
}

t.test('a run that fails with steps of its own in a queue stops no other', async (t) => {
  const [failing, idle] = [harness(t), harness(t)]
  const waiting = impatient(idle, async () => {
    await until(async () => (await idle.warnings()).includes('stranded_step'))
    await wait(1000)
  })
  await until(() => fs.existsSync(idle.journal))
  const limit = pLimit(2)
  const tasks = [untilAborted, () => Promise.reject(new Error('no'))]
  t.has(await failing.run(() => Promise.all(tasks.map((task) => limit(() => step('a', task))))), { status: 'failed' })
  t.has(await waiting, { status: 'completed' })
})

t.test('the loser of a race sees no error once its run is over, and an idle run is only warned', async (t) => {
  const [racer, idle] = [harness(t), harness(t)]
  const seen = []
  let isIdle = false
  const waiting = impatient(idle, async () => {
    await step('first', () => 1)
    isIdle = true
    return until(async () => (await idle.warnings()).includes('stranded_step'))
  })
  await until(() => isIdle)

  const loser = async () => {
    await raced
    await step('late', () => seen.push('ran')).finally(() => seen.push('settled'))
  }
  const raced = racer.run(() => Promise.race([step('winner', () => 1), loser()]))
  t.match(await raced, { status: 'completed' })
  t.match(await waiting, { status: 'completed' })
  t.same(seen, [])
})
