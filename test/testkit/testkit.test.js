import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import { setTimeout as wait } from 'node:timers/promises'
import { agent, ask, ModelError, pollUntil, sleep, step, z } from 'stepbook'
import { assertReplays, assertResumable, scriptedModel, testFlow } from 'stepbook/testkit'
import { repo } from 'stepbook/tools'
import t from 'tap'
import { CHECKOUT } from '../support/cli.js'

t.jobs = 4
const talk = (options) => () => agent('a', { prompt: 'hi', ...options })
const forgiving = () => talk()().catch(() => 'caught')

t.test('testFlow has real files, a model that sees them, and returns the outcome and the records', async (t) => {
  const model = scriptedModel([
    {
      calls: [
        { name: 'repo.append', input: { path: 'in/notes.txt', content: ' and more' } },
        { name: 'repo.read', input: { path: 'in/notes.txt' } },
      ],
    },
    ({ messages }) => messages.at(-1).content[0].text,
  ])
  const envelope = { allowed_tools: ['repo.read', 'repo.append'] }
  const result = await testFlow(talk({ tools: [repo.read, repo.append] }), {
    model,
    envelope,
    files: { 'in/notes.txt': 'some' },
  })
  t.match(result, { status: 'completed', output: /some and more/, records: { 0: { type: 'run' } } })
  t.equal(fs.readFileSync(path.join(result.workspace, 'in/notes.txt'), 'utf8'), 'some and more')
  t.equal(model.requests.length, 2)
})

for (const [what, turns, message] of [
  ['too few turns', [], /none left for a\/model/],
  ['unused turns', ['one', 'two'], /were not played: 2/],
  ['an assertion on the request', [({ messages }) => assert.equal(messages.length, 9)], /1 !== 9/],
]) {
  t.test(`${what} fail a test, even if the flow catches the error`, (t) =>
    t.rejects(testFlow(forgiving, { model: scriptedModel(turns) }), message),
  )
}

t.test("a scripted model replaces an agent's own model too, and without one no provider is called", async (t) => {
  const flow = talk({ model: { name: 'local:x', baseUrl: 'http://127.0.0.1:1' } })
  t.equal((await testFlow(flow, { model: scriptedModel(['fake']) })).output, 'fake')
  t.match(await testFlow(flow), { status: 'failed', reason: /scripted model has 0 turns/ })
})

t.test('a turn may fail a call, and its backoff can be skipped', async (t) => {
  const busy = () =>
    Promise.reject(new ModelError('rate_limit', 'busy', { transient: true, billed: false, retryAfterSeconds: 500 }))
  t.equal((await testFlow(talk(), { model: scriptedModel([busy, 'ok']), skipWaits: true })).output, 'ok')
})

t.test('skipped waits end in their order, after real work, and still reach a deadline', async (t) => {
  const nap = (seconds) => sleep('nap', seconds).then(() => seconds)
  const flow = async () => [
    await Promise.race([nap(9000), nap(5000)]),
    await Promise.race([nap(60), step('real', () => wait(50, 'real'))]),
    await pollUntil('job', { poll: () => false, everySeconds: 600, deadlineSeconds: 3600 }).catch(({ code }) => code),
  ]
  t.same((await testFlow(flow, { skipWaits: true })).output, [5000, 'real', 'deadline'])
})

t.test('answers are matched to questions by id suffix, and an unanswered question waits', async (t) => {
  const flow = async () => [
    await ask('n', '?', { schema: z.int() }),
    await ask('n', '?'),
    await ask('name', '?', { schema: z.string() }),
  ]
  t.same((await testFlow(flow, { answers: { n: 1, 'n#2': [2], name: '3' } })).output, [1, [2], '3'])
  t.match(await testFlow(flow, { answers: { n: 'no number' }, skipWaits: true }), { waiting: [{ id: 'n' }] })
})

t.test('assertResumable passes the examples, including once steps and approvals', async (t) => {
  const example = (name, options) => {
    const folder = path.join(CHECKOUT, 'flows', name)
    return assertResumable(path.join(folder, 'flow.ts'), {
      envelope: path.join(folder, 'envelope.json'),
      skipWaits: true,
      ...options,
    })
  }
  t.ok((await example('guessing-game')) > 30)
  t.ok((await example('approval', { answers: { approve: true, review: 'ok' } })) > 30)
})

t.test('assertResumable restores the workspace for each crash', async (t) => {
  const append = (_, { workspace }) => (
    fs.appendFileSync(`${workspace}/log`, 'x'),
    fs.readFileSync(`${workspace}/log`, 'utf8')
  )
  t.equal(await assertResumable(async () => [await step('a', append), await step('b', append)]), 3)
})

t.test(
  'assertResumable detects state that leaks from a step through a variable, and randomness outside a step',
  async (t) => {
    const leaky = async () => {
      let total = 0
      await step('add', () => void total++)
      return total
    }
    await t.rejects(assertResumable(leaky), /crash at record 2 \(step add\), the run ended differently/)
    await t.rejects(
      assertResumable(() => step('a', Math.random(), () => 1)),
      /crash at record 2.*another input/,
    )
  },
)

t.test('a recorded run is a regression test', async (t) => {
  const { folder } = await testFlow(talk(), { model: scriptedModel(['hello']) })
  t.equal(await assertReplays(talk(), folder), 2)
  await t.rejects(assertReplays(talk({ prompt: 'bye' }), folder), {
    name: 'AssertionError',
    message: /-prompt: hi\n\+prompt: bye/,
  })
})
