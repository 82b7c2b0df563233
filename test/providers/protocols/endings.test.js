// How a reply's end is read: its finish reason, or the lack of one, and errors that come inside an HTTP 200.
import { agent } from 'stepbook'
import t from 'tap'
import { served } from '../../support/agents.js'
import { sse } from '../../support/model-server.js'
import { failureOf, play, setUp, text } from '../../support/model-server/client.js'

const chunk = (delta, finish_reason) => ({ choices: [{ delta, finish_reason }] })
const usage = (completion_tokens) => ({ choices: [], usage: { prompt_tokens: 9, completion_tokens } })
const HALF = chunk({ content: 'Half' })
const endedBy = (t, reason) => play(t, 'chat', [HALF, chunk({}, reason), usage(2)])
const sent = async (t, body, protocol = 'chat') => (await setUp(t, { protocol, reply: [{ body }] })).ask()

t.test('the finish reasons of the models behind a compatible server are understood', async (t) => {
  const stops = {
    end: ['STOP', 'eos', 'end_turn', 'tool_use'],
    length: ['MAX_TOKENS', 'model_length'],
    refusal: ['content_filter: PROHIBITED_CONTENT', 'RECITATION', 'SAFETY'],
  }
  for (const [stop, reasons] of Object.entries(stops)) {
    for (const reason of reasons) t.equal((await endedBy(t, reason)).stop, stop, reason)
  }
  t.has(await failureOf(endedBy(t, 'function_call_filter: MALFORMED_FUNCTION_CALL')), {
    code: 'bad_generation',
    failure: { transient: true, billed: true, usage: { outputTokens: 2 } },
  })
})

t.test('an unknown finish reason is a failure that names it, and keeps what arrived', async (t) => {
  t.match(await failureOf(endedBy(t, 'tired')), {
    code: 'unknown_stop',
    message: /"tired"/,
    failure: { transient: false, usage: { outputTokens: 2 }, partial: [text('Half')] },
  })
  await t.rejects(play(t, 'chat', [HALF, chunk({}, 'tired'), chunk({}, 'stop')]), { code: 'unknown_stop' })
  const cancelled = { type: 'response.completed', response: { status: 'cancelled', output: [] } }
  await t.rejects(play(t, 'responses', [cancelled]), { code: 'unknown_stop' })
})

t.test('with no finish reason, a reply is complete only if its stream closes normally', async (t) => {
  t.has(await play(t, 'chat', [HALF, usage(2), '[DONE]']), { stop: 'end', usage: { outputTokens: 2 } })
  t.has(await sent(t, `${sse([HALF, usage(2)])}data: [DONE]`), { stop: 'end' })
  t.has(await sent(t, { choices: [{ message: { content: 'Hi' }, finish_reason: '' }] }), { stop: 'end' })
  const running = { ...HALF, usage: usage(1).usage }
  for (const events of [
    [HALF, usage(2)],
    [HALF, '[DONE]'],
    [running, '[DONE]'],
    [usage(0), HALF, '[DONE]'],
  ]) {
    await t.rejects(play(t, 'chat', events), { code: 'stream_cut' })
  }
})

t.test('a reply that used its whole cap was cut off, though its server does not say so', async (t) => {
  t.equal((await play(t, 'chat', [HALF, usage(2000), '[DONE]'])).stop, 'length')
  const response = { status: 'completed', output: [], usage: { input_tokens: 9, output_tokens: 2000 } }
  t.equal((await play(t, 'responses', [{ type: 'response.completed', response }])).stop, 'length')
})

t.test('an error is read from an "error:" line or an event of that name, in any protocol', async (t) => {
  const report = JSON.stringify({ code: 400, type: 'exceed_context_size_error', message: 'Too long' })
  for (const protocol of ['chat', 'anthropic', 'responses']) {
    for (const body of [`error: ${report}\n\n`, `event: error\ndata: ${report}\n\n`]) {
      await t.rejects(sent(t, body, protocol), { code: 'context_overflow', message: /Too long/ })
    }
  }
  await t.rejects(sent(t, `${sse([HALF, chunk({}, 'stop')])}error: out of memory\n\n`), { message: /out of memory/ })
})

t.test('policy and size errors inside a stream are permanent, and a garbled call is not', async (t) => {
  const cases = [
    [{ code: 'image_content_policy_violation' }, 'forbidden', false],
    [{ code: 502, metadata: { error_type: 'content_policy_violation' } }, 'forbidden', false],
    [{ code: 'data_inspection_failed' }, 'forbidden', false],
    [{ code: 'image_too_large' }, 'bad_request', false],
    [{ code: 'string_above_max_length' }, 'bad_request', false],
    [{ metadata: { error_type: 'payload_too_large' } }, 'context_overflow', false],
    [{ type: 'invalid_request_error', code: 'tool_use_failed', status_code: 400 }, 'bad_generation', true],
  ]
  for (const [error, code, transient] of cases) {
    const failure = await failureOf(play(t, 'chat', [HALF, { error }]))
    t.has(failure, { code, failure: { transient, billed: true } }, JSON.stringify(error))
  }
})

t.test('a rate limit inside a 200 is free and waited for, unless output came before it', async (t) => {
  const error = { code: 'rate_limit_exceeded', message: 'Limit reached. Please try again in 45ms. See the docs.' }
  const limited = { body: sse([{ type: 'response.created' }, { type: 'error', error }]) }
  const h = await served(t, [limited, limited, { text: 'done' }], {
    protocol: 'responses',
    envelope: { max_rounds: 1 },
  })
  const result = await h.run(() => agent('a', { prompt: 'go', retries: { count: 2, delaySeconds: 0.001 } }))
  t.match(result, { output: 'done', spend: { rounds: 1 } })
  const attempt = { retry_in_seconds: 0.045, spend: { rounds: 0, output_tokens: 0, usd: 0 } }
  t.match(await h.records('attempt'), [attempt, attempt])

  const thinking = { type: 'response.output_item.added', item: { type: 'reasoning' } }
  t.has(await failureOf(play(t, 'responses', [thinking, { type: 'error', error }])), { failure: { billed: true } })
})
