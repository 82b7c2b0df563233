import { setTimeout as wait } from 'node:timers/promises'
import { agent, step } from 'stepbook'
import t from 'tap'
import { echo, echoTool, served } from '../support/agents.js'
import { harness, ROOMY, untilAborted } from '../support/run.js'

t.jobs = 4
const forEver = (_request, index) => echo(`${index}`)
const echoing = (options, ran) => () => agent('a', { prompt: 'go', tools: [echoTool({}, ran)], ...options })
const under = (caps) => ({ ...ROOMY, allowed_tools: ['test.echo'], ...caps })
const PRICES = { 'local:test': { input: 1000, output: 1000 } }

t.test('a breach is seen by no catch or finally, and its end record has the reason and the figures', async (t) => {
  const h = await served(t, forEver, { envelope: { max_rounds: 2 } })
  const seen = []
  const result = await h.run(() =>
    echoing()()
      .catch(() => seen.push('catch'))
      .finally(() => seen.push('finally')),
  )
  t.match(result, {
    status: 'aborted',
    reason: 'round cap: 2 spent and 1 more needed, and max_rounds is 2, at step a/model#3',
  })
  t.same(seen, [])
  const [[run], [end]] = [await h.records('run'), await h.records('end')]
  t.match(end, {
    envelope_id: run.envelope_id,
    spend: { rounds: 2 },
    breach: { cap: 'max_rounds', limit: 2 },
    step: 'a/model#3',
  })
})

t.test('a cap of 0 allows nothing', async (t) => {
  const h = await served(t, forEver, { envelope: { max_rounds: 0 } })
  t.match(await h.run(echoing()), { reason: /^round cap/ })
  t.equal(h.server.requests.length, 0)
})

for (const [what, calls, reason] of [
  ['do not all fit', echo('a', 'b', 'c').calls, /^tool cap: 0 spent and 3 more needed/],
  ['hold a forbidden one', [...echo('a').calls, { name: 'shell_exec' }], /^forbidden tool: shell.exec/],
  ['hold an invented one', [...echo('a').calls, { name: 'made_up' }], /^unnamed tool: made_up/],
]) {
  t.test(`none of a reply's calls runs if they ${what}`, async (t) => {
    const h = await served(t, [{ calls }], { envelope: { max_tool_calls: 2, forbidden_tools: ['shell.exec'] } })
    const ran = []
    t.match(await h.run(echoing({}, ran)), { status: 'aborted', reason, spend: { tool_calls: 0 } })
    t.same(ran, [])
  })
}

t.test('a resume in the middle of a reply reserves only for the remaining calls', async (t) => {
  const h = await served(t, [echo('a', 'b', 'c'), { text: 'done' }, { text: 'done' }], {
    envelope: { max_tool_calls: 3 },
  })
  await h.run(echoing())
  await h.crashAfter(({ id }) => id === 'a/test.echo#2')
  t.match(await h.resume(echoing()), { status: 'completed', spend: { tool_calls: 3, rounds: 2 } })
})

t.test('a call interrupted by a crash spends its whole reservation', async (t) => {
  const h = await served(t, () => ({ text: 'done', usage: { input: 5, output: 7 } }))
  await h.run(echoing({ maxOutputTokens: 300 }))
  await h.crashAfter(({ type }) => type === 'start')
  t.match((await h.resume(echoing())).spend, { rounds: 2, output_tokens: 307 })
})

t.test('the allowance is a quarter of the output cap, limited to what remains', async (t) => {
  const reply = (request, index) => ({
    ...forEver(request, index),
    usage: { output: Math.min(90, request.maxOutputTokens) },
  })
  const h = await served(t, reply, { envelope: { max_output_tokens: 400 } })
  t.match(await h.run(echoing()), { reason: /^output cap/, spend: { output_tokens: 400 } })
  t.same(
    h.server.requests.map(({ maxOutputTokens }) => maxOutputTokens),
    [100, 100, 100, 100, 40],
  )
})

t.test("an answer truncated by the envelope's output cap is a breach, and continues under a larger cap", async (t) => {
  const h = await served(t, () => ({ text: 'word '.repeat(50) }), { envelope: { max_output_tokens: 20 } })
  t.match(await h.run(echoing({ maxOutputTokens: 100 })), { status: 'aborted', reason: /^output cap/ })
  t.match(await h.records('attempt'), [{ error: { properties: { partial: [{ text: /^word/ }] } } }])
  const result = await h.resume(echoing({ maxOutputTokens: 100 }), { envelope: under({}), override: 'more room' })
  t.match(result, { status: 'completed', spend: { output_tokens: 83 } })
})

t.test('parallel agents wait for one another rather than breach on reservations', async (t) => {
  const h = await served(t, () => ({ text: 'ok', delayMs: 5 }), { envelope: { max_output_tokens: 250 } })
  const { output } = await h.run(() => Promise.all(Array.from({ length: 8 }, echoing({ maxOutputTokens: 100 }))))
  t.same(output, Array(8).fill('ok'))
  t.ok(h.server.requests.every(({ maxOutputTokens }) => maxOutputTokens === 100))
})

t.test('usage over its reservation is a warning, and over a cap a breach that keeps the reply', async (t) => {
  const turns = [
    { ...echo('a'), usage: { input: 2000 } },
    { text: 'done', usage: { input: 9000 } },
  ]
  const h = await served(t, turns, { envelope: { max_input_tokens: 8000 } })
  t.match(await h.run(echoing()), {
    status: 'aborted',
    reason: /^input cap: 11000 spent, and max_input_tokens is 8000/,
  })
  t.same(await h.warnings(), ['over_reservation', 'over_reservation'])

  await h.crashAfter()
  t.equal((await h.resume(echoing())).status, 'aborted', 'a crash does not wipe out the breach')
  t.equal((await h.resume(echoing(), { envelope: under({}), override: 'worth it' })).output, 'done')
})

t.test('the input estimate is based on what the provider last reported', async (t) => {
  const h = await served(t, () => ({ ...echo('a'), usage: { input: 5000 } }), { envelope: { max_input_tokens: 9000 } })
  t.match(await h.run(echoing()), { reason: /^input cap: 5000 spent and 5\d\d\d more needed/ })
})

t.test('an aborted run continues only under a changed envelope, with a reason that the journal keeps', async (t) => {
  const h = await served(t, (request, index) => (index < 3 ? forEver(request, index) : { text: 'done' }), {
    envelope: { max_rounds: 2 },
  })
  await h.run(echoing())
  await t.rejects(h.resume(echoing()), { code: 'aborted_run' })
  await t.rejects(h.resume(echoing(), { envelope: under({ max_rounds: 2 }), override: 'same' }), {
    code: 'aborted_run',
    message: /the same as before/,
  })
  await t.rejects(h.resume(echoing(), { envelope: under({ max_rounds: 4 }) }), { code: 'override_needed' })
  const result = await h.resume(echoing(), { envelope: under({ max_rounds: 4 }), override: 'two more' })
  t.match(result, { output: 'done', spend: { rounds: 4 } })
  t.match(await h.records('resume'), {
    length: 1,
    0: { override: 'two more', envelope: { max_rounds: 4 }, envelope_id: String },
  })
})

t.test('max_usd reduces the allowance to what is affordable, and then stops the run', async (t) => {
  const h = await served(t, forEver, { protocol: 'chat', envelope: { max_usd: 1, prices: PRICES } })
  const { reason, spend } = await h.run(echoing())
  t.match(reason, /^usd cap/)
  t.ok(h.server.requests[0].maxOutputTokens < 1000)
  t.equal(spend.usd, (h.server.tally.inputTokens + h.server.tally.outputTokens) / 1000)
  t.ok(spend.usd > 0.5 && spend.usd <= 1)
})

t.test('an unknown price is a null cost with a warning, and max_usd refuses to start', async (t) => {
  const h = await served(t, () => ({ text: 'hi' }), { protocol: 'chat' })
  await t.rejects(
    h.run(() => t.fail('ran'), { envelope: under({ max_usd: 1 }) }),
    { code: 'unknown_price' },
  )
  t.equal((await h.run(echoing())).spend.usd, null)
  t.same(await h.warnings(), ['unknown_price'])
})

t.test('a price under the listed one is a journaled warning', async (t) => {
  const prices = { 'anthropic:claude-sonnet-4-6': { input: 0, output: 0 } }
  const h = await served(t, () => ({ text: 'hi' }), { envelope: { prices } })
  t.equal((await h.run(echoing())).spend.usd, 0)
  t.same(await h.warnings(), ['price_below_list'])
})

t.test('missing usage is estimated, and marked, with a warning', async (t) => {
  const h = await served(t, [{ text: 'word '.repeat(100), usage: null }], {
    protocol: 'chat',
    envelope: { prices: PRICES },
  })
  const { spend } = await h.run(echoing())
  t.ok(spend.input_tokens >= h.server.tally.inputTokens && spend.output_tokens >= h.server.tally.outputTokens)
  t.equal((await h.step('a/model')).estimated, true)
  t.same(await h.warnings(), ['usage_estimated'])
})

t.test('max_seconds stops a step in progress, and counts the time of earlier processes', async (t) => {
  const h = harness(t, { envelope: { max_seconds: 0.3 } })
  const flow = () => step('slow', untilAborted)
  t.match(await h.run(flow), { status: 'aborted', reason: /^time cap.*at step slow/ })
  const result = await h.resume(() => t.fail('ran'), { envelope: under({ max_seconds: 0.2 }), override: 'less' })
  t.match(result, { status: 'aborted', reason: /^time cap/ })
})

t.test('max_steps counts each step once, across resumes', async (t) => {
  const h = harness(t, { envelope: { max_steps: 5 } })
  const flow = () =>
    step('outer', async () => {
      for (;;) await step('inner', () => 1)
    })
  await h.run(flow)
  await h.crashAfter(({ id }) => id === 'outer/inner#2')
  t.match(await h.resume(flow), { status: 'aborted', reason: /^step cap: 5 spent.*outer\/inner#5/ })
})

for (const [limits, message] of [
  [{ max_rounds: 2 }, /^round cap.*limits of box/],
  [{ max_tool_calls: 1 }, /^tool cap.*limits of box/],
  [{ max_steps: 3 }, /^step cap.*limits of box/],
  [{ max_usd: 0.004 }, /^usd cap.*limits of box/],
]) {
  t.test(`limits of ${JSON.stringify(limits)} throw an error that the flow may catch`, async (t) => {
    const h = await served(t, forEver)
    const { output } = await h.run(() =>
      step('box', echoing(), { limits }).catch(({ code, message }) => ({ code, message })),
    )
    t.match(output, { code: 'limit', message })
  })
}

t.test('limits hold across a resume, cover sub-agents, and cannot loosen the envelope', async (t) => {
  const h = await served(t, forEver, { envelope: { max_rounds: 6 } })
  const delegate = echoTool({ run: echoing() })
  const flow = async () => {
    await echoing({ tools: [delegate], limits: { max_rounds: 4 } })().catch(() => {})
    await step('mark', () => 1)
    await echoing({ limits: { max_rounds: 100 } })()
  }
  await h.run(flow)
  await h.crashAfter(({ id }) => id === 'a/test.echo/a/model#2')
  t.match(await h.resume(flow), { status: 'aborted', spend: { rounds: 6 } })
  t.equal(
    (await h.records('step')).filter(({ id }) => id.startsWith('a/')).reduce((sum, { spend }) => sum + spend.rounds, 0),
    4,
  )
})

t.test('limits.max_seconds ends a step, including its retries', async (t) => {
  const flow = () =>
    step('slow', () => wait(30).then(() => Promise.reject(new Error('no'))), {
      limits: { max_seconds: 0.1 },
      retries: { count: 1000, delaySeconds: 0 },
    })
  t.match(await harness(t).run(flow), { status: 'failed', error: { code: 'limit', message: /^time cap/ } })
})

t.test('resuming gets no further under limits on steps or time, until they are raised', async (t) => {
  for (const [tight, roomy] of [
    [{ max_steps: 2 }, { max_steps: 9 }],
    [{ max_seconds: 0.15 }, { max_seconds: 99 }],
  ]) {
    const h = harness(t)
    const flow = (limits) => () =>
      step(
        'box',
        async () => {
          for (let i = 0; i < 5; i++) await step('inner', i < 2 || limits === roomy ? () => i : untilAborted)
        },
        { limits },
      )
    await h.run(flow(tight))
    const done = async () => (await h.records('step')).filter(({ name }) => name === 'inner').length
    const before = await done()
    t.match(await h.resume(flow(tight)), { error: { code: 'limit' } })
    t.equal(await done(), before)
    t.equal((await h.resume(flow(roomy))).status, 'completed')
  }
})

t.test("a sub-agent's own tool limit is only an error result for the agent that called it", async (t) => {
  const h = await served(t, [echo('a'), echo('b'), { text: 'done' }])
  const delegate = echoTool({ run: echoing({ limits: { max_tool_calls: 0 } }) })
  t.equal((await h.run(echoing({ tools: [delegate] }))).output, 'done')
  t.match(h.told(2).at(-1), /tool cap/)
})

t.test('calls that wait for each other under the output cap say so, and how to fix it', async (t) => {
  const fanOut = (options) => () =>
    Promise.all(Array.from({ length: 6 }, () => agent('a', { prompt: 'go', ...options })))
  const warningsOf = async (options) => {
    const h = harness(t, { envelope: { max_output_tokens: 4000 }, turns: [{ text: 'hi', repeat: true }] })
    t.equal((await h.run(fanOut(options))).status, 'completed')
    return h.records('warn')
  }
  t.match(await warningsOf({}), [{ code: 'calls_held_back', message: /1000 output tokens.*maxOutputTokens/ }])
  t.same(await warningsOf({ maxOutputTokens: 100 }), [])
})

t.test("a script is charged at the envelope's price for its file", async (t) => {
  const turns = [{ text: 'hi', usage: { input_tokens: 2, output_tokens: 1 } }]
  const h = harness(t, { envelope: { prices: { 'scripted:script.json': { input: 1000, output: 1000 } } }, turns })
  t.equal((await h.run(() => agent('a', { prompt: 'go' }))).spend.usd, 0.003)
})
