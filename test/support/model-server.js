import { once } from 'node:events'
import { createServer } from 'node:http'
import { json } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { anthropic } from './model-server/anthropic.js'
import { chat } from './model-server/chat.js'
import { demand, onlyFields, Rejection } from './model-server/checks.js'
import { responses } from './model-server/responses.js'
import { replyFor } from './model-server/turns.js'

const PROTOCOLS = { anthropic, responses, chat }
const DEFAULT_VENDORS = { anthropic: 'anthropic', responses: 'openai', chat: 'local' }
const VENDORS = {
  anthropic: { id: 'claude-sonnet-4-6', keyVariable: 'ANTHROPIC_API_KEY' },
  openai: { id: 'gpt-5.4-mini', keyVariable: 'OPENAI_API_KEY' },
  openrouter: { id: 'anthropic/claude-sonnet-4.6', keyVariable: 'OPENROUTER_API_KEY' },
  nvidia: { id: 'nvidia/nemotron-test', keyVariable: 'NVIDIA_API_KEY' },
  gemini: { id: 'gemini-3.8-flash', keyVariable: 'GEMINI_API_KEY' },
  deepseek: { id: 'deepseek-v4-flash', keyVariable: 'DEEPSEEK_API_KEY' },
  groq: { id: 'llama-3.3-70b-versatile', keyVariable: 'GROQ_API_KEY' },
  mistral: { id: 'mistral-small-latest', keyVariable: 'MISTRAL_API_KEY' },
  xai: { id: 'grok-4.3', keyVariable: 'XAI_API_KEY' },
  ollama: { id: 'qwen3:8b' },
  local: { id: 'test' },
}

/**
 * A model server on loopback that rejects what the real APIs reject. `vendor` picks a dialect of Chat Completions.
 *
 * `reply` is a list of turns, or a function from `(request, index)` to a turn. A turn has any of:
 * - `text`, `reasoning`, `calls: [{ name, input | arguments }]`, `stop: 'length' | 'refusal'`: what the model says.
 *   What does not fit the request's cap is cut off.
 * - `usage: { input, output, cacheRead?, cacheWrite? }`: reported as given. `null` reports none. By default, a token is
 *   four bytes.
 * - `status`, `headers`, `body`: an HTTP error, or with `body` alone a 200 that is sent as it is.
 * - `cut`, `hang`, `fail`: after the content and before the end, the connection drops, stays silent, or reports an
 *   overload.
 * - `endAfter`: a promise that the end of the stream waits for.
 * - `plain`: one JSON body instead of a stream. `delayMs`: a wait before the headers.
 *
 * - `searches`: how many web searches the model would like. It makes as many as the request allows.
 *
 * `forSdk` drops the rules that are our own client's choice and not the API's, such as that nothing is stored.
 *
 * `routes` maps the paths that describe models, such as `/v1/models`, to their JSON or to a function that returns it.
 * The others of that kind answer 404. `lookUps` lists the paths that were asked for.
 *
 * `tally` is the bill: cut and abandoned replies are in it, and HTTP errors are not. Its `toolCalls` are those whose
 * result came back, since a model is free to ask for more than will be run.
 */
export async function modelServer(
  t,
  { protocol: protocolName, vendor = DEFAULT_VENDORS[protocolName], reply, routes = {}, forSdk = false },
) {
  const protocol = PROTOCOLS[protocolName]
  const { id, keyVariable } = VENDORS[vendor]
  const key = keyVariable && `test-key-for-${vendor}`
  const requests = []
  const rejections = []
  const lookUps = []
  const tally = { rounds: 0, toolCalls: 0, inputTokens: 0, outputTokens: 0 }
  /** Each call that was made, by its id. */
  const issued = new Map()
  let accepted = 0

  async function accept(incoming) {
    const body = await json(incoming).catch(() => undefined)
    const request = { body, headers: incoming.headers }
    requests.push(request)
    demand(incoming.method === 'POST' && incoming.url.split('?')[0] === protocol.path, `no route ${incoming.url}`, 404)
    demand(request.headers['content-type'] === 'application/json' && body, 'the body must be JSON')
    demand(typeof body.model === 'string' && body.model !== '', 'model is required')
    const { answered, ...view } = protocol.read(request, { key, vendor, issued, forSdk })
    for (const call of answered.map((callId) => issued.get(callId))) {
      if (!call?.runnable) continue
      call.runnable = false
      tally.toolCalls++
    }
    return Object.assign(request, view)
  }

  function lookUp({ url }, response) {
    lookUps.push(url)
    const body = typeof routes[url] === 'function' ? routes[url]() : routes[url]
    send(response, body ? (body.status ?? 200) : 404, body ?? 'no such route')
  }

  async function embed(incoming, response) {
    const body = await json(incoming)
    demand(incoming.headers.authorization === `Bearer ${key}`, 'Incorrect API key provided', 401)
    onlyFields(body, 'model input encoding_format dimensions user', 'body')
    requests.push({ body, headers: incoming.headers })
    const inputs = [body.input].flat()
    const data = inputs.map(({ length }, index) => {
      const base64 = Buffer.from(Float32Array.of(length, 1).buffer).toString('base64')
      return { object: 'embedding', index, embedding: body.encoding_format === 'base64' ? base64 : [length, 1] }
    })
    const tokens = Math.ceil(inputs.join('').length / 4)
    tally.rounds++
    tally.inputTokens += tokens
    send(response, 200, {
      object: 'list',
      data,
      model: body.model,
      usage: { prompt_tokens: tokens, total_tokens: tokens },
    })
  }

  async function answer(incoming, response) {
    if (/^\/(v1\/models$|api\/)/.test(incoming.url)) return lookUp(incoming, response)
    if (incoming.url === '/v1/embeddings') return embed(incoming, response)
    const request = await accept(incoming)
    const index = accepted++
    const turn = typeof reply === 'function' ? await reply(request, index) : reply[index]
    demand(turn, `the test gave no turn for request ${index}`)

    const { status = 200, headers = {} } = turn
    const said = replyFor(turn, request, `${incoming.socket.localPort}_${index}`)
    if (status < 300) {
      tally.rounds++
      tally.toolCalls += said.searches
      tally.inputTokens += said.billed.input
      tally.outputTokens += said.billed.output
      const record = { prefix: protocol.prefix(request.body), reasoning: said.reasoning, runnable: said.stop === 'end' }
      for (const call of said.calls) issued.set(call.id, { ...record })
    }
    if (turn.delayMs) await sleep(turn.delayMs, undefined, { ref: false })

    if (status !== 200 || turn.body !== undefined) {
      return send(response, status, turn.body ?? protocol.error(status, `the test asked for a ${status}`), headers)
    }
    const { content, ending, failure, whole } = protocol.write(said, request.body, vendor)
    if (turn.plain || !request.body.stream) return send(response, 200, whole(), headers)
    response.writeHead(200, { 'content-type': 'text/event-stream', ...headers })
    if (turn.cut) return response.write(sse(content), () => response.destroy())
    if (turn.hang) return response.write(sse(content))
    if (turn.endAfter) {
      response.write(sse(content))
      return response.end(await turn.endAfter.then(() => sse(ending)))
    }
    response.end(sse([...content, ...(turn.fail ? [failure] : ending)]))
  }

  const server = createServer((incoming, response) => {
    answer(incoming, response).catch((error) => {
      const status = error instanceof Rejection ? error.status : 400
      rejections.push(error instanceof Rejection ? error.message : error.stack)
      send(response, status, protocol.error(status, error.message))
    })
  })
  const url = `${await listen(t, server)}/v1`
  return { url, model: `${vendor}:${id}`, env: key ? { [keyVariable]: key } : {}, requests, rejections, lookUps, tally }
}

/** Starts a server on a free loopback port, closes it when the test ends, and returns its origin. */
export async function listen(t, server) {
  await once(server.listen(0, '127.0.0.1'), 'listening')
  t.teardown(() => {
    server.close()
    server.closeAllConnections()
  })
  return `http://127.0.0.1:${server.address().port}`
}

/** Events as the text of a stream. An event that has a `type` is named for it. */
export function sse(events) {
  const data = (event) => (typeof event === 'string' ? event : JSON.stringify(event))
  return events.map((event) => `${event.type ? `event: ${event.type}\n` : ''}data: ${data(event)}\n\n`).join('')
}

function send(response, status, body, headers) {
  const isText = typeof body === 'string'
  response.writeHead(status, { 'content-type': isText ? 'text/plain' : 'application/json', ...headers })
  response.end(isText ? body : JSON.stringify(body))
}
