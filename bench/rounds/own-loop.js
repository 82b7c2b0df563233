import assert from 'node:assert/strict'
import { generate, runFlow, runTools, tool, z } from '../../dist/index.js'
import { MODEL, PROMPT, TOOL } from './script.js'
import { envelope } from './stepbook.js'

export async function converse({ url, folder }, readPage) {
  const tools = [tool({ ...TOOL, input: z.object({ page: z.number() }), run: readPage })]
  async function flow() {
    const messages = [{ role: 'user', content: PROMPT }]
    for (;;) {
      const reply = await generate('think', { messages, tools })
      messages.push(reply.message)
      if (reply.calls.length === 0) return reply.text
      messages.push(await runTools('act', reply.calls, tools))
    }
  }
  const model = { name: `local:${MODEL}`, baseUrl: url }
  const { status, reason, output } = await runFlow(flow, { envelope, model, dir: folder })
  assert.equal(status, 'completed', reason)
  return output
}
