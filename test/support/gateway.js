import fs from 'node:fs'
import path from 'node:path'
import { modelServer } from './model-server.js'

/** A strict server for the traffic of other SDKs, with the options that lead one to it. */
export async function sdkServer(t, protocol, reply, more) {
  const vendor = protocol === 'anthropic' ? protocol : 'openai'
  const server = await modelServer(t, { protocol, vendor, reply, forSdk: true, ...more })
  return { ...server, options: { baseURL: server.url, apiKey: Object.values(server.env)[0] } }
}

/** How many replies a request already has. */
export const roundOf = ({ messages }) => messages.filter(({ role }) => role === 'tool').length

/** Passes if what the server billed is inside every cap, and is what the run has counted. */
export function assertInsideCaps(t, { tally, rejections }, envelope, spend) {
  t.same(rejections, [])
  t.ok(tally.rounds > 1, 'the model was called')
  t.ok(tally.rounds <= envelope.max_rounds && tally.toolCalls <= envelope.max_tool_calls)
  t.ok(tally.inputTokens <= envelope.max_input_tokens && tally.outputTokens <= envelope.max_output_tokens)
  t.has(spend, { rounds: tally.rounds, input_tokens: tally.inputTokens, output_tokens: tally.outputTokens })
}

/** All that the files under a folder hold. */
export function contentsOf(folder) {
  const files = fs.readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile())
  return files.map(({ parentPath, name }) => fs.readFileSync(path.join(parentPath, name), 'utf8')).join('\n')
}
