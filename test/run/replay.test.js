import fs from 'node:fs'
import { readFile } from 'node:fs/promises'
import path from 'node:path'
import { setTimeout as wait } from 'node:timers/promises'
import { resumeFlow, runFlow, step } from 'stepbook'
import t from 'tap'
import { harness, ROOMY, scratch, untilAborted } from '../support/run.js'

t.jobs = 8
const notAgain = () => Promise.reject(new Error('a finished step ran again'))

t.test('ids follow nesting and repeats, and any name is legal', async (t) => {
  const h = harness(t)
  await h.run(async () => {
    for (const name of ['a/b#c=d%', '', 'fix', 'fix']) await step(name, () => step('try', () => 1))
  })
  const parents = ['a%2Fb%23c%3Dd%25', '%', 'fix', 'fix#2']
  t.same(
    (await h.records('step')).map(({ id }) => id),
    parents.flatMap((id) => [`${id}/try`, id]),
  )
})

t.test('an unfinished parent runs again and finds its finished children', async (t) => {
  const h = harness(t)
  const ran = []
  const flow = () =>
    step('outer', async () => {
      ran.push('outer')
      return [await step('a', () => ran.push('a')), await step('b', () => ran.push('b'))]
    })
  await h.run(flow)
  await h.crashAfter(({ id }) => id === 'outer/a')
  t.same((await h.resume(flow)).output, [2, 5])
  t.same(ran, ['outer', 'a', 'b', 'outer', 'b'])
})

for (const winner of ['first', 'second']) {
  t.test(`a race that the ${winner} step won replays with that winner`, async (t) => {
    const h = harness(t)
    const flow = (body) => async () => {
      const contestants = ['first', 'second'].map((name) => step(name, name, body))
      const won = await Promise.race(contestants)
      await Promise.all(contestants)
      return won
    }
    await h.run(flow((name) => wait(name === winner ? 0 : 30, name)))
    await h.crashAfter()
    t.equal((await h.resume(flow(notAgain))).output, winner)
  })
}

t.test('a branch that read a file between its steps keeps its place among same-named steps', async (t) => {
  const h = harness(t)
  const flow = (body) => () => {
    let begun
    const hasBegun = new Promise((resolve) => (begun = resolve))
    const reading = step(
      'read',
      body(() => 0),
    )
      .then(() => readFile(import.meta.filename))
      .then(() =>
        step(
          'work',
          body(() => (begun(), wait(20, 'reader'))),
        ),
      )
    const other = step(
      'other',
      body(() => hasBegun),
    ).then(() =>
      step(
        'work',
        body(() => 'other'),
      ),
    )
    return Promise.all([reading, other])
  }
  await h.run(flow((body) => body))
  await h.crashAfter()
  t.same((await h.resume(flow(() => notAgain))).output, ['reader', 'other'])
})

t.test('branches that arrive in another order get the records that have their inputs', async (t) => {
  const h = harness(t)
  const flow = (delays, body) => () =>
    Promise.all(delays.map((ms, item) => wait(ms).then(() => step('work', item, body))))
  await h.run(flow([0, 20, 40], (item) => item * 10))
  await h.crashAfter()
  t.same((await h.resume(flow([40, 20, 0], notAgain))).output, [0, 10, 20])
})

t.test('a result that is asked for too late is still served, with a warning', async (t) => {
  const h = harness(t)
  const flow = (body, lateness) => async () => {
    const second = wait(20).then(() => step('second', 2, body))
    await lateness(second)
    return Promise.all([step('first', 1, body), second])
  }
  await h.run(
    flow(
      (n) => n,
      () => undefined,
    ),
  )
  await h.crashAfter()
  t.same((await h.resume(flow(notAgain, (second) => second))).output, [1, 2])
  t.same(await h.warnings(), ['replay_order'])
})

t.test('a rejection may get its handler after other steps have ended', async (t) => {
  const h = harness(t)
  const flow = async () => {
    const failing = step('fails', () => Promise.reject(new Error('boom')))
    await step('slow', () => wait(20))
    return failing.catch(({ message }) => message)
  }
  t.equal((await h.run(flow)).output, 'boom')
  await h.crashAfter()
  t.equal((await h.resume(flow)).output, 'boom')
})

t.test('steps still running when the flow returns are signalled, and recorded only if they succeed', async (t) => {
  const h = harness(t)
  const { status } = await h.run(async () => {
    void step('gives-up', untilAborted)
    void step('finishes', (_, context) => untilAborted(_, context).catch(() => 'saved')).then(() => t.fail('seen'))
    void step('deaf', () => new Promise(() => {}))
  })
  t.equal(status, 'completed')
  t.match(await h.records('step'), { length: 1, 0: { id: 'finishes', output: 'saved' } })
})

t.test('a changed input stops the resume with both inputs, until it is undone or kept', async (t) => {
  const h = harness(t)
  const ran = []
  const flow = (input) => async () => [await step('a', input, () => 'recorded'), await step('b', () => ran.push('b'))]
  await h.run(flow({ x: 1, y: 2 }))
  await h.crashAfter(({ id }) => id === 'a')
  const before = fs.readFileSync(h.journal, 'utf8')

  const message = /step a of run test.*\n.*recorded: {"x":1,"y":2}\n.*now: +{"x":9,"y":2}\n.*--keep a/
  await t.rejects(h.resume(flow({ x: 9, y: 2 })), { code: 'changed_step', message })
  t.equal(fs.readFileSync(h.journal, 'utf8'), before)
  t.same(ran, ['b'])

  t.equal((await h.resume(flow({ y: 2, x: 1 }))).status, 'completed', 'the order of keys is no change')
  await h.crashAfter(({ id }) => id === 'a')
  t.equal((await h.resume(flow({ x: 9 }), { keep: ['a'] })).output[0], 'recorded')
  await h.crashAfter()
  t.equal((await h.resume(flow({ x: 9 }))).status, 'completed', 'the journal remembers what was kept')
})

t.test('a started parent with a finished child may not change its input either', async (t) => {
  const h = harness(t)
  const flow = (input) => () => step('outer', input, () => step('inner', () => 1))
  await h.run(flow(1))
  await h.crashAfter(({ id }) => id === 'outer/inner')
  await t.rejects(h.resume(flow(2)), { code: 'changed_step', message: /step outer / })
})

t.test('a failed step may be given a fixed input, and keeps its id', async (t) => {
  const h = harness(t)
  const flow = (input) => () => step('parse', input, (text) => JSON.parse(text))
  await h.run(flow('{'))
  t.same((await h.resume(flow('[]'))).output, [])
  t.same(
    (await h.records('step')).map(({ id }) => id),
    ['parse', 'parse'],
  )
})

t.test('steps may be added and removed, and those no longer asked for are named in a warning', async (t) => {
  const h = harness(t)
  await h.run(async () => {
    for (let i = 0; i < 200; i++) for (const name of ['dropped', 'kept']) await step(name, () => i)
  })
  await h.crashAfter()
  const { output } = await h.resume(async () => {
    let sum = 0
    for (let i = 0; i < 200; i++) sum += await step('kept', notAgain)
    return [sum, await step('added', () => 'new')]
  })
  t.same(output, [19_900, 'new'])
  t.match(await h.records('warn'), { length: 1, 0: { code: 'unused_steps', message: /dropped, dropped#2.* 180 more/ } })
})

t.test('a step that is added before finished ones repeats none of them', async (t) => {
  const h = harness(t)
  await h.run(() => step('old', () => 'old'))
  await h.crashAfter()
  const { output } = await h.resume(async () => [await step('new', () => 'new'), await step('old', notAgain)])
  t.same(output, ['new', 'old'])
  t.same(await h.warnings(), [])
})

t.test('paths in the workspace are the same input after a move', async (t) => {
  const h = harness(t)
  const flow = (body) => async () => {
    const recorded = await step('where', (_, { workspace }) => workspace)
    await step('use-old', path.join(recorded, 'data.csv'), body)
    return step('outer', (_, { workspace }) => step('use-new', { file: path.join(workspace, 'data.csv') }, body))
  }
  await h.run(flow(() => 'ok'))
  await h.crashAfter(({ id }) => id === 'outer/use-new')
  t.equal((await h.resume(flow(notAgain), { workspace: scratch(t) })).output, 'ok')
})

t.test('a completed run returns its result and runs nothing', async (t) => {
  const h = harness(t)
  const first = await h.run(() => ({ at: new Date(5) }))
  const before = fs.readFileSync(h.journal, 'utf8')
  t.strictSame(await h.resume(notAgain), first)
  t.equal(fs.readFileSync(h.journal, 'utf8'), before)
})

t.test('resuming a completed run does not touch its journal, even to drop a torn line', async (t) => {
  const h = harness(t)
  await h.run(() => 1)
  fs.appendFileSync(h.journal, '{"seq":')
  const before = fs.readFileSync(h.journal, 'utf8')
  t.equal((await h.resume(notAgain)).output, 1)
  t.equal(fs.readFileSync(h.journal, 'utf8'), before)
})

t.test('many runs share a process without sharing steps or keys', async (t) => {
  const dir = scratch(t)
  const flow = async (input) => step('a', input, async (n, { key }) => ({ n: await wait(n % 7, n), key }))
  const results = await Promise.all(
    Array.from({ length: 30 }, (_, input) => runFlow(flow, { envelope: ROOMY, dir, input })),
  )
  t.same(
    results.map(({ output }) => output.n),
    [...results.keys()],
  )
  t.equal(new Set(results.map(({ output }) => output.key)).size, 30)
  t.same((await resumeFlow(flow, { id: results[7].id, dir })).output, results[7].output)
})

t.test('a step outside a run says so', async (t) => {
  t.throws(() => step('a', () => 1), { code: 'outside_run' })
})

t.test('a path in the workspace is not the same input as one in the runs folder', async (t) => {
  const h = harness(t)
  const flow = (folder) => () => step('a', path.join(folder, 'data'), () => 1)
  await h.run(flow(h.workspace))
  await h.crashAfter()
  await t.rejects(h.resume(flow(h.dir)), { code: 'changed_step' })
})
