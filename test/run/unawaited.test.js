import { setTimeout as wait } from 'node:timers/promises'
import { agent, ask, exec, mapSteps, pollUntil, receive, repeatUntil, retryUntil, step } from 'stepbook'
import t from 'tap'
import { harness, until, untilAborted } from '../support/run.js'

const fail = () => Promise.reject(new Error('broken'))
const unawaitedIn = async (h) => (await h.records('warn')).filter(({ code }) => code === 'unawaited_failure')
const idsIn = async (h) => (await unawaitedIn(h)).map(({ id }) => id).sort()
const recorded = (h, ...ids) =>
  step('until', () => until(async () => (await Promise.all(ids.map(h.step))).every(Boolean)), { timeoutSeconds: 20 })

t.test('a failure that nothing awaits is a warning, whatever the verb, and also after a resume', async (t) => {
  const h = harness(t, { turns: [] })
  const verbs = {
    agent: (name) => agent(name, { prompt: 'Go.' }),
    ask: (name) => ask(name, 'Well?', { timeoutSeconds: 0 }),
    exec: (name) => exec(name, ['no-such-program']),
    map: (name) => mapSteps(name, [1], fail),
    poll: (name) => pollUntil(name, { poll: () => false, everySeconds: 0.01, deadlineSeconds: 0.01 }),
    receive: (name) => receive(name, { timeoutSeconds: 0 }),
    repeat: (name) => repeatUntil(name, { times: 1, state: 0, action: fail, until: () => false }),
    retry: (name) => retryUntil(name, { attempts: 1, action: () => 1, check: () => ({ pass: false }) }),
    step: (name) => step(name, fail),
  }
  const flow = async () => {
    await step('first', () => 1)
    for (const [name, verb] of Object.entries(verbs)) void verb(name)
    void step('unstorable', fail, () => 1)
    await recorded(h, ...Object.keys(verbs))
  }
  const expected = [...Object.keys(verbs), 'unstorable']
  t.match(await h.run(flow), { status: 'completed' })
  t.same(await idsIn(h), expected)
  t.match(await unawaitedIn(h).then((all) => all.find(({ id }) => id === 'step')), { message: /broken/ })

  await h.crashAfter(({ type }) => type === 'step')
  await h.resume(flow)
  t.same(await idsIn(h), expected)
})

t.test('it is one even if the flow returns at once', async (t) => {
  const h = harness(t)
  await h.run(() => void step('lost', fail))
  t.same(await idsIn(h), ['lost'])
})

t.test('a resume knows of one inside a step that it does not run again', async (t) => {
  const h = harness(t)
  const flow = async () => {
    await step('outer', async () => {
      void step('early', fail)
      await recorded(h, 'outer/early')
      void step('late', () => until(() => h.step('outer')).then(fail))
    })
    await recorded(h, 'outer/late')
  }
  await h.run(flow)
  await h.crashAfter(({ type }) => type === 'step')
  await h.resume(flow)
  t.same(await idsIn(h), ['outer/early', 'outer/late'])
})

t.test('a failure that is handled, however late, or that a retry has made good, is none', async (t) => {
  const h = harness(t)
  const flow = async () => {
    const [awaited, caught, settled] = ['awaited', 'caught', 'settled'].map((name) => step(name, fail))
    const command = exec('command', ['no-such-program'])
    await recorded(h, 'awaited', 'caught', 'settled', 'command')
    try {
      await awaited
    } catch {
      await caught.catch(() => undefined)
    }
    await Promise.allSettled([settled, command])
    await Promise.race([step('winner', () => 1), step('loser', () => wait(5).then(fail))])
    const twice = async (_, { attempt }) => {
      const children = ['a', 'b'].map((name) => step(name, () => attempt > 1 || fail()))
      for (const child of children) await child
    }
    await step('twice', twice, { retries: { count: 1, delaySeconds: 0.001 } })
    void step('cut-off', untilAborted)
  }
  t.match(await h.run(flow), { status: 'completed' })
  t.same(await idsIn(h), [])
  await h.crashAfter()
  await h.resume(flow)
  t.same(await idsIn(h), [])
})
