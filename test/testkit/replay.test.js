import { setTimeout as wait } from 'node:timers/promises'
import { agent, ask, mapSteps, retryUntil, step } from 'stepbook'
import { assertReplays, scriptedModel, testFlow } from 'stepbook/testkit'
import t from 'tap'
import { echo, echoTool } from '../support/agents.js'
import { harness, untilAborted } from '../support/run.js'

t.jobs = 8
const record = async (flow, turns, envelope) =>
  (
    await testFlow(flow, {
      model: turns && scriptedModel(turns),
      envelope: { allowed_tools: ['test.echo'], ...envelope },
      skipWaits: true,
    })
  ).folder
const group = (name, body, options) => step(name, body, { group: true, ...options })

t.test('only groups are entered', async (t) => {
  const ran = []
  const leaf = (name) => step(name, () => ran.push(name))
  const flow = async () => {
    await group('group', () => (ran.push('group'), leaf('a')))
    await step('plain', () => (ran.push('plain'), leaf('b')))
    await mapSteps('list', [1], () => ran.push('bare item'))
  }
  const folder = await record(flow)
  ran.length = 0
  await assertReplays(flow, folder)
  t.same(ran, ['group'])
})

const steps =
  (names, shape = (results) => results) =>
  () =>
    group('g', async () => {
      const results = []
      for (const name of names) results.push(await step(name, () => name))
      return shape(results)
    })

for (const [what, today, expected] of [
  ['a new step', steps(['a', 'new', 'b']), { step: 'g/new', what: /not in the recorded run/ }],
  ['a step that is gone', steps(['b']), { step: 'g/a', what: /no longer called/ }],
  ["a group's changed result", steps(['a', 'b'], (results) => results.join()), { step: 'g', diff: /\+output: a,b/ }],
  ["the flow's changed result", () => steps(['a', 'b'])().then(() => 0), { step: null, diff: /\+output: 0/ }],
  ['a new error', () => steps(['a', 'b'])().then(() => Promise.reject(new Error('oops'))), { diff: /\+error: oops/ }],
  ['a flow that does nothing', () => ['a', 'b'], { step: 'g/a', what: /no longer called/ }],
]) {
  t.test(`${what} is a difference`, async (t) =>
    t.rejects(assertReplays(today, await record(steps(['a', 'b']))), expected),
  )
}

t.test('a changed prompt is found inside the items of a list', async (t) => {
  const flow = (word) => () => mapSteps('list', [1, 2], (n) => agent('a', { prompt: `line\n${word} ${n}` }))
  await t.rejects(assertReplays(flow('new'), await record(flow('old'), ['x', 'y'])), {
    step: 'list/0/a',
    diff: /- +old 1\n\+ +new 1/,
  })
})

for (const [what, flow, turns, envelope] of [
  [
    'a race between groups',
    () => Promise.race([30, 1].map((ms) => group('g', () => step('s', ms, () => wait(ms, ms))))),
  ],
  [
    'a race that a plain parent lost',
    () =>
      Promise.race([
        step('p', (...given) => step('a', () => 1).then(() => untilAborted(...given))),
        step('q', () => wait(30)),
      ]),
  ],
  [
    'a run that waits inside a plain step',
    () => step('p', () => step('a', () => 1).then(() => ask('q', '?'))).then(() => 1),
  ],
  [
    'a retried group',
    () =>
      group('g', (_, { attempt }) => step('s', () => (attempt < 2 ? Promise.reject(new Error()) : 1)), { retries: 1 }),
  ],
  [
    'a group that timed out',
    () => group('g', () => step('s', untilAborted), { timeoutSeconds: 0.02 }).catch(({ code }) => code),
  ],
  [
    'a failed run',
    () => retryUntil('r', { attempts: 2, action: () => step('s', () => 1), check: () => ({ pass: false }) }),
  ],
  ['an aborted run', () => agent('a', { prompt: 'go', tools: [echoTool()] }), [echo('x')], { max_rounds: 1 }],
  [
    'a caught limit',
    () => agent('a', { prompt: 'go', tools: [echoTool()], limits: { max_rounds: 1 } }).catch(() => 0),
    [echo('x')],
  ],
]) {
  t.test(`${what} replays`, async (t) => t.resolves(assertReplays(flow, await record(flow, turns, envelope))))
}

t.test('live tools are run and compared, but never a once tool', async (t) => {
  const flow = (changes) => () => agent('a', { prompt: 'go', tools: [echoTool(changes)] })
  const loud = { run: ({ text }) => text.toUpperCase() }
  const folder = await record(flow(), [echo('x'), 'done'])
  await assertReplays(flow(loud), folder)
  await assertReplays(flow(), folder, { liveTools: true })
  await t.rejects(assertReplays(flow(loud), folder, { liveTools: true }), {
    step: 'a/test.echo',
    diff: /-output: x\n\+output: X/,
  })

  await assertReplays(flow({ once: true, run: () => t.fail('ran') }), folder, { liveTools: true })
  const once = await record(flow({ once: true }), [echo('x'), 'done'])
  await assertReplays(flow({ once: true, run: () => t.fail('ran') }), once, { liveTools: true })
})

t.test('a replay of a run that stopped early must reach the step that it stopped in', async (t) => {
  const flow = (rest) => () => step('a', () => 1).then(rest)
  const folder = await record(flow(() => ask('q', 'Go?')))
  await t.rejects(
    assertReplays(
      flow(() => Promise.reject(new Error('oops'))),
      folder,
    ),
    { diff: /\+error: oops/ },
  )
  await t.rejects(
    assertReplays(
      flow(() => ask('q', 'Stay?')),
      folder,
    ),
    { step: 'q', diff: /\+question: Stay/ },
  )
  await t.rejects(
    assertReplays(
      flow(() => ask('other', 'Go?')),
      folder,
    ),
    { step: 'q', what: /no longer called/ },
  )
})

t.test('a group whose result a person supplied is not entered', async (t) => {
  const flow = () => group('g', () => step('s', () => Promise.reject(new Error('oops'))))
  const h = harness(t)
  await h.run(flow)
  await h.resume(flow, { answers: { g: 'given' } })
  t.equal(await assertReplays(flow, h.folder), 1)
})

t.test('a kept record is accepted, but a step that finished after it was kept is checked', async (t) => {
  const flow = (first, second) => async () => [
    await step('done', first, async (n) => n + (await step('s', () => 1)), { group: true }),
    await step('open', second, () => step('s', () => 1).then(() => ask('q', '?')), { group: true }),
  ]
  const h = harness(t)
  await h.run(flow(1, 1))
  await h.resume(flow(2, 2), { keep: ['done', 'open'], answers: { q: 1 } })
  await assertReplays(flow(2, 2), h.folder)
  await t.rejects(assertReplays(flow(2, 3), h.folder), { step: 'open', what: /a different input/ })
})

t.test('a call that a limit rejected does not run as a live tool', async (t) => {
  const flow = (run) => () =>
    agent('a', { prompt: 'go', tools: [echoTool({ run })], limits: { max_tool_calls: 0 } }).catch(() => 0)
  const folder = await record(
    flow(() => 1),
    [echo('x')],
  )
  await t.resolves(
    assertReplays(
      flow(() => t.fail('ran')),
      folder,
      { liveTools: true },
    ),
  )
})
