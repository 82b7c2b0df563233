// A streaming Chat Completions server that plays the script with no delay. It prints its URL once it listens.
import assert from 'node:assert/strict'
import { createServer } from 'node:http'
import { json } from 'node:stream/consumers'
import { ANSWER, MODEL, PAGES, PROMPT, REMARKS, TEXTS, TOOL } from './script.js'

const CONVERSATION = [PROMPT, ...REMARKS.flatMap((remark, page) => [remark, TEXTS[page]])]
const PIECES = /[^]{1,50}/g

const server = createServer(async (request, response) => {
  try {
    const events = eventsFor(await json(request))
    response.writeHead(200, { 'content-type': 'text/event-stream' })
    for (const event of events) response.write(`data: ${JSON.stringify({ model: MODEL, ...event })}\n\n`)
    response.end('data: [DONE]\n\n')
  } catch (error) {
    response.writeHead(400, { 'content-type': 'application/json' })
    response.end(JSON.stringify({ error: { message: error.message } }))
  }
})
server.listen(0, '127.0.0.1', () => console.log(`http://127.0.0.1:${server.address().port}/v1`))

function eventsFor({ messages, stream }) {
  assert(stream, 'the reply must be streamed')
  const isWhole = messages.every(({ content }, index) => content === CONVERSATION[index])
  assert(isWhole, 'the whole conversation must be sent, unchanged')

  const page = (messages.length - 1) / 2
  const isLast = page === PAGES
  const text = isLast ? ANSWER : REMARKS[page]
  const deltas = text.match(PIECES).map((content) => ({ role: 'assistant', content }))
  if (!isLast) deltas.push({ tool_calls: [callFor(page)] })

  const sent = messages.reduce((total, { content }) => total + content.length, 0)
  const usage = { prompt_tokens: Math.ceil(sent / 4), completion_tokens: Math.ceil(text.length / 4) }
  return [
    ...deltas.map((delta) => ({ choices: [{ index: 0, delta }] })),
    { choices: [{ index: 0, delta: {}, finish_reason: isLast ? 'stop' : 'tool_calls' }] },
    { choices: [], usage },
  ]
}

function callFor(page) {
  const call = { name: TOOL.name, arguments: JSON.stringify({ page }) }
  return { index: 0, id: `call_${page}`, type: 'function', function: call }
}
