// The least that holds the conversation: one kept-alive connection, no checks and no records.
import { once } from 'node:events'
import http from 'node:http'
import { text } from 'node:stream/consumers'
import { MODEL, PROMPT, TOOL } from './script.js'

const parameters = { type: 'object', properties: { page: { type: 'number' } }, required: ['page'] }
const tools = [{ type: 'function', function: { ...TOOL, parameters } }]

export async function converse({ url, key }, readPage) {
  const messages = [{ role: 'user', content: PROMPT }]
  for (;;) {
    const deltas = await post(url, key, { model: MODEL, stream: true, tools, messages })
    const content = deltas.map((delta) => delta.content ?? '').join('')
    const [call] = deltas.flatMap((delta) => delta.tool_calls ?? [])
    if (!call) return content
    messages.push(
      { role: 'assistant', content, tool_calls: [call] },
      { role: 'tool', tool_call_id: call.id, content: readPage(JSON.parse(call.function.arguments)) },
    )
  }
}

export async function post(url, key, body) {
  const options = { method: 'POST', headers: { 'content-type': 'application/json', authorization: `Bearer ${key}` } }
  const [response] = await once(http.request(`${url}/chat/completions`, options).end(JSON.stringify(body)), 'response')
  const events = (await text(response)).split('\n\n').filter((event) => event.startsWith('data: {'))
  return events.flatMap((event) => JSON.parse(event.slice('data: '.length)).choices[0]?.delta ?? [])
}
