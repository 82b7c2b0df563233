// Spend that is not a model call: `reserve` and `charge`.
import t from 'tap'
import { agent, generate, step } from 'stepbook'
import { echo, echoTool, QUICK_RETRIES, served } from '../support/agents.js'
import { harness, until, untilAborted } from '../support/run.js'

const charging =
  (...amounts) =>
  async (_input, { charge }) => {
    for (const usd of amounts) await charge({ usd })
  }

t.test('a reservation must fit before the body runs, and is spent in full unless the body charges', async (t) => {
  const h = harness(t, { envelope: { max_usd: 0.1 } })
  let ran = 0
  const result = await h.run(async () => {
    await step('cheap', charging(0.01, 0.005), { reserve: { usd: 0.05 } })
    for (;;) await step('sms', () => ++ran, { reserve: { usd: 0.04 } })
  })
  t.match(result, { status: 'aborted', reason: /^usd cap: 0.095 spent and 0.04 more/ })
  t.same([ran, (await h.step('cheap')).spend.usd], [2, 0.015])
})

t.test('steps wait for room that others have only reserved', async (t) => {
  let [running, most] = [0, 0]
  const body = async (_input, { charge }) => {
    most = Math.max(most, ++running)
    await charge({ usd: 0.01 })
    running--
  }
  const flow = () =>
    Promise.all(Array.from({ length: 10 }, (_, at) => step('buy', at, body, { reserve: { usd: 0.1 } })))
  t.has(await harness(t, { envelope: { max_usd: 0.3 } }).run(flow), { status: 'completed', spend: { usd: 0.1 } })
  t.ok(most <= 3)
})

t.test('a child does not wait for the room that its parent holds', async (t) => {
  const h = await served(t, [], { envelope: { max_rounds: 1 } })
  const flow = () => step('outer', () => generate('g', { prompt: 'Hi' }), { reserve: { rounds: 1 } })
  t.match(await h.run(flow), { status: 'aborted', reason: /^round cap/ })
})

t.test('each attempt reserves again, and one that fails without a charge spends its reservation', async (t) => {
  const body = async (_input, { attempt, charge }) => {
    if (attempt === 2) await charge({ usd: 0 })
    if (attempt < 3) throw new Error('again')
  }
  const { spend } = await harness(t).run(() => step('buy', body, { reserve: { usd: 1 }, retries: QUICK_RETRIES }))
  t.equal(spend.usd, 2)
})

t.test('a crash loses no charge, and spends no less than was reserved', async (t) => {
  for (const [reserve, total] of [
    [undefined, 0.6],
    [{ usd: 0.25 }, 0.6],
    [{ usd: 1 }, 1.3],
  ]) {
    const h = harness(t)
    const flow = () => step('buy', charging(0.1, 0.2), { reserve })
    await h.run(flow)
    await h.crashAfter(({ type }) => type === 'charge')
    t.equal((await h.resume(flow)).spend.usd, total)
    await h.crashAfter()
    t.equal((await h.resume(flow)).spend.usd, total)
    t.equal((await h.warnings()).includes('over_reservation'), reserve?.usd === 0.25)
  }
})

t.test('a charge over a cap aborts the run, or throws under limits, and is counted either way', async (t) => {
  const h = harness(t, { envelope: { max_usd: 0.25 } })
  const flow = () => step('buy', charging(0.1, 0.1, 0.1, 0.1))
  t.match(await h.run(flow), { status: 'aborted', reason: /^usd cap/, spend: { usd: 0.3 } })
  const { envelope } = (await h.records('run'))[0]
  t.has(await h.resume(flow, { envelope: { ...envelope, max_usd: 1 }, override: 'more' }), { spend: { usd: 0.7 } })

  const limited = () => step('buy', charging(0.1, 0.1, 0.1), { limits: { max_usd: 0.15 } }).catch(({ code }) => code)
  t.has(await harness(t).run(limited), { output: 'limit', spend: { usd: 0.2 } })
})

t.test('a charge that comes after a timeout still counts, after a resume too', async (t) => {
  const h = harness(t)
  const body = async (input, context) => {
    await untilAborted(input, context).catch(() => until(() => h.step('slow')))
    await context.charge({ input_tokens: 7 })
  }
  const flow = async () => {
    await step('slow', body, { timeoutSeconds: 0.01 }).catch(() => undefined)
    await until(async () => (await h.records('charge')).length > 0)
  }
  t.equal((await h.run(flow)).spend.input_tokens, 7)
  await h.crashAfter()
  t.equal((await h.resume(flow)).spend.input_tokens, 7)
})

t.test('a tool charges beside its own call', async (t) => {
  const h = await served(t, [echo('a'), { text: 'Done.' }])
  await h.run(() => agent('a', { prompt: 'Go.', tools: [echoTool({ run: charging(0.5) })] }))
  t.has((await h.step('a/test.echo')).spend, { tool_calls: 1, usd: 0.5 })
})

t.test('a wrong amount is named', async (t) => {
  for (const [amount, message] of [
    [{ dollars: 1 }, /dollars/],
    [{ usd: -1 }, /0 or more/],
    [{ usd: NaN }, /0 or more/],
    [5, /\{ usd: 0.05 \}/],
  ]) {
    t.match((await harness(t).run(() => step('s', () => 1, { reserve: amount }))).error, {
      code: 'bad_option',
      message,
    })
    t.match((await harness(t).run(() => step('s', (_input, { charge }) => charge(amount)))).error, {
      code: 'bad_option',
      message,
    })
  }
})
