import { LLMock } from '@copilotkit/aimock'
import t from 'tap'
import { connect } from '#lib/providers/connect.js'
import { answered, asker, callsOf, search, user } from '../support/model-server/client.js'

// The strict mock server shares the adapters' reading of the protocols. This independent one does not.
for (const name of ['anthropic:claude-sonnet-4-6', 'openai:gpt-5.4-mini', 'local:deepseek-r1']) {
  t.test(`${name} holds a conversation with an independent mock`, async (t) => {
    const mock = new LLMock({ host: '127.0.0.1', port: 0, chunkSize: 3 })
    mock.on({ hasToolResult: true }, { content: 'It is in a.js.', reasoning: 'The search found it.' })
    mock.onMessage('Find the bug', { toolCalls: [{ name: 'repo_search', arguments: '{"query":"bug"}' }] })
    const url = await mock.start()
    t.teardown(() => mock.stop())
    const ask = asker(connect({ name, baseUrl: `${url}/v1`, apiKey: 'test-key' }, {}))

    const messages = [user('Find the bug')]
    const first = await ask({ messages, tools: [search] })
    t.has(callsOf(first), [{ name: 'repo.search', input: { query: 'bug' } }])

    const second = await ask({ messages: [...messages, ...answered(first, name)], tools: [search] })
    t.strictSame(
      second.parts.map(({ text }) => text),
      ['The search found it.', 'It is in a.js.'],
    )
    t.strictSame([second.stop, second.warnings], ['end', undefined])

    mock.nextRequestError(429)
    await t.rejects(ask({ messages }), { code: 'rate_limit', failure: { transient: true, billed: false } })
  })
}
