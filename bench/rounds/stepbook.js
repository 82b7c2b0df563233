import assert from 'node:assert/strict'
import { agent, runFlow, tool, z } from '../../dist/index.js'
import { MODEL, PROMPT, ROUNDS, TOOL } from './script.js'

// With room to spare, since the runner tells a model when its last round has come and the script has no such line.
const ROOM = 2 * ROUNDS
export const envelope = {
  max_rounds: ROOM,
  max_tool_calls: ROOM,
  max_input_tokens: 1e9,
  max_output_tokens: 1e6,
  allowed_tools: [TOOL.name],
}

export async function converse({ url, folder }, readPage) {
  const tools = [tool({ ...TOOL, input: z.object({ page: z.number() }), run: readPage })]
  const flow = () => agent('reader', { prompt: PROMPT, tools, maxRounds: ROOM })
  const model = { name: `local:${MODEL}`, baseUrl: url }
  const { status, reason, output } = await runFlow(flow, { envelope, model, dir: folder })
  assert.equal(status, 'completed', reason)
  return output
}
