import t from 'tap'
import { failureOf, play, setUp } from '../../support/model-server/client.js'

async function failureFor(t, turn, config) {
  const { ask } = await setUp(t, { protocol: 'chat', reply: [turn], config })
  return failureOf(ask())
}

t.test("each vendor's error body is understood", async (t) => {
  const cases = [
    [429, { error: { type: 'insufficient_quota' } }, 'quota'],
    [429, { error: { code: 'project_spend_limit_exceeded' } }, 'quota'],
    [429, { error: { type: 'rate_limit_error', details: { error_code: 'enforced_spend_limit_reached' } } }, 'quota'],
    [429, { error: { code: 429, message: 'Rate limit exceeded: free-models-per-day' } }, 'quota'],
    [429, [{ error: { details: [{ violations: [{ quotaId: 'GenerateRequestsPerDayPerProject' }] }] } }], 'quota'],
    [429, { error: { code: 'slow_down', message: 'Your quota for this context window is spent' } }, 'rate_limit'],
    [400, [{ error: { status: 'INVALID_ARGUMENT', details: [{ reason: 'API_KEY_INVALID' }] } }], 'bad_key'],
    [400, { error: { code: 'context_length_exceeded' } }, 'context_overflow'],
    [400, { error: { type: 'invalid_request_error', message: 'prompt is too long: 9 > 8' } }, 'context_overflow'],
    [400, { object: 'error', message: "This model's maximum context length is 4096 tokens" }, 'context_overflow'],
    [500, { error: { type: 'exceed_context_size_error' } }, 'context_overflow'],
    [503, '', 'overloaded'],
  ]
  for (const [status, body, code] of cases) {
    const transient = code === 'rate_limit' || code === 'overloaded'
    t.has(await failureFor(t, { status, body }), { code, failure: { transient, billed: false } }, JSON.stringify(body))
  }
})

t.test("the message quotes the server's reason, in whatever shape it came", async (t) => {
  const bodies = [
    { status: 422, title: 'No good' },
    { error: 'No good' },
    [{ error: { message: 'No good' } }],
    'No\n\x1b good',
  ]
  for (const body of bodies)
    t.equal((await failureFor(t, { status: 422, body })).message, 'local:test: HTTP 422 (No good).')
  const page = await failureFor(
    t,
    { status: 502, body: `<html>${'x'.repeat(490)}secret-key${'x'.repeat(1e5)}` },
    { apiKey: 'secret-key' },
  )
  t.ok(page.message.length < 600)
  t.notMatch(page.message, 'secr')
})

t.test('the wait that a server asks for is passed on', async (t) => {
  const waitFor = async (headers) => (await failureFor(t, { status: 429, headers })).failure.retryAfterSeconds
  t.equal(await waitFor({ 'retry-after': '7' }), 7)
  t.equal(await waitFor({ 'retry-after': '7', 'retry-after-ms': '250' }), 0.25)
  t.equal(await waitFor({ 'retry-after': new Date(0).toUTCString() }), 0)
  t.ok((await waitFor({ 'retry-after': new Date(Date.now() + 7_200_000).toUTCString() })) > 3600)
  t.equal(await waitFor({ 'retry-after': 'soon' }), undefined)
  t.equal(await waitFor({ 'retry-after': '-3' }), undefined)
})

t.test('headers can override a status, but not an exhausted quota', async (t) => {
  const transient = async (status, headers) => (await failureFor(t, { status, headers })).failure.transient
  t.equal(await transient(500, { 'x-should-retry': 'false' }), false)
  t.equal(await transient(400, { 'x-should-retry': 'true' }), true)
  t.equal(await transient(402, { 'retry-after': '1' }), true)
  t.equal(await transient(402, { 'x-should-retry': 'true' }), false)
})

t.test("a gateway's timeout is billed, since the model may have run", async (t) => {
  t.has(await failureFor(t, { status: 504 }), { code: 'timeout', failure: { transient: true, billed: true } })
})

t.test('an error inside a 200 is classified by its own code, and billed unless it is a rejection', async (t) => {
  const failed = (code) => ({
    type: 'response.failed',
    response: { error: { code }, usage: { input_tokens: 9, output_tokens: 2 } },
  })
  const upstream = {
    choices: [{ delta: {}, finish_reason: 'error', error: { code: 502 } }],
    usage: { prompt_tokens: 9, completion_tokens: 2 },
  }
  const usage = { inputTokens: 9, outputTokens: 2 }
  const cases = [
    [
      'anthropic',
      { type: 'error', error: { type: 'invalid_request_error' } },
      'bad_request',
      { transient: false, billed: false },
    ],
    ['responses', failed('server_error'), 'server_error', { transient: true, usage }],
    ['responses', failed('invalid_prompt'), 'bad_request', { transient: false, usage, billed: false }],
    [
      'responses',
      { type: 'error', error: { code: 'insufficient_quota' } },
      'quota',
      { transient: false, billed: false },
    ],
    [
      'responses',
      { type: 'error', code: 'context_length_exceeded' },
      'context_overflow',
      { transient: false, billed: false },
    ],
    ['chat', upstream, 'server_error', { transient: true, usage }],
    [
      'chat',
      { error: { metadata: { error_type: 'rate_limit_exceeded' } } },
      'rate_limit',
      { transient: true, billed: false },
    ],
    ['chat', { error: { code: 400 } }, 'bad_request', { transient: false, billed: false }],
    ['chat', { choices: [{ delta: {}, finish_reason: 'abort' }] }, 'server_error', { transient: true }],
  ]
  for (const [protocol, event, code, failure] of cases) {
    t.has(
      await failureOf(play(t, protocol, [event])),
      { code, failure: { billed: true, ...failure } },
      JSON.stringify(event),
    )
  }
})

t.test('a 200 that holds no reply is a failure', async (t) => {
  const cases = [
    [{ choices: [] }, 'server_error', true],
    [{ choices: null }, 'server_error', true],
    [{ error: { code: 429 } }, 'rate_limit', true, false],
    [[{ error: { code: 503 } }], 'overloaded', true, false],
    ['', 'stream_cut', true],
    ['{"choices":[{"mess', 'bad_reply', true],
    ['data: {"choices":[{"delta":{"content":"Hi"}}]}\n\ndata: [DONE]\n\n', 'stream_cut', true],
    ['data: {"choi\n\ndata: {"choices":[{"finish_reason":"stop"}]}\n\n', 'bad_reply', true],
    ['<html>Sign in</html>', 'bad_reply', false],
  ]
  for (const [body, code, transient, billed = true] of cases) {
    t.has(await failureFor(t, { body }), { code, failure: { transient, billed } }, JSON.stringify(body))
  }
})

t.test('spent credit and spend limits are a quota, whatever their status', async (t) => {
  const cases = [
    [400, { type: 'invalid_request_error', message: 'Your credit balance is too low to access the API.' }],
    [400, { type: 'invalid_request_error', message: 'You have reached your specified workspace API usage limits.' }],
    [400, { code: 'blocked_api_access' }],
    [400, { code: 'billing_hard_limit_reached' }],
    [403, { message: 'Key limit exceeded (total limit).' }],
    [429, { message: 'Your team has used all available credits or reached its monthly spending limit.' }],
    [429, { status: 'RESOURCE_EXHAUSTED', message: 'Your project has exceeded its monthly spending cap.' }],
  ]
  for (const [status, error] of cases) {
    const failure = await failureFor(t, { status, body: { error } })
    t.has(failure, { code: 'quota', failure: { transient: false } }, JSON.stringify(error))
  }
})

t.test("a body that is more specific than its status decides the failure's code", async (t) => {
  const cases = [
    [400, { error: { code: 'model_not_found' } }, { code: 'not_found' }],
    [400, { code: 'invalid-argument', error: 'Incorrect API key provided.' }, { code: 'bad_key' }],
    [
      400,
      { error: { code: 'tool_use_failed' } },
      { code: 'bad_generation', failure: { transient: true, billed: true } },
    ],
    [429, { error: { code: 'rate_limit_exceeded', message: 'Request too large for m' } }, { code: 'context_overflow' }],
  ]
  for (const [status, body, failure] of cases) t.has(await failureFor(t, { status, body }), failure)
})

t.test('a wait that is asked for only in the body is passed on', async (t) => {
  const waitFor = async (error) => (await failureFor(t, { status: 429, body: [{ error }] })).failure.retryAfterSeconds
  t.equal(await waitFor({ message: 'Check your plan and billing.', details: [{}, { retryDelay: '34s' }] }), 34)
  t.equal(await waitFor({ message: 'Please try again in 14.5s. Visit us in 2h.' }), 14.5)
  t.equal(await waitFor({ message: 'Please try again in 7m12s.' }), 432)
  t.equal(await waitFor({ message: 'Retry in 20 seconds' }), 20)
  t.equal(await waitFor({ message: 'Try again in 500 milliseconds.' }), 0.5)
  t.equal(await waitFor({ message: 'Please retry after 1 minute 30 seconds.' }), 90)
  t.equal(await waitFor({ message: 'Try again in a while.' }), undefined)
})
