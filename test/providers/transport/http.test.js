import { execFile } from 'node:child_process'
import { once } from 'node:events'
import { createServer, request } from 'node:http'
import { setImmediate as tick } from 'node:timers/promises'
import { promisify } from 'node:util'
import t from 'tap'
import { connect } from '#lib/providers/connect.js'
import { listen, modelServer, sse } from '../../support/model-server.js'
import { asker, failureOf, setUp, text } from '../../support/model-server/client.js'

const hello = () => ({ text: 'Hi' })
const finished = (content) => ({ choices: [{ delta: { content }, finish_reason: 'stop' }] })
const askAt = (baseUrl, env = {}) => asker(connect({ name: 'nvidia:test', baseUrl, apiKey: 'secret' }, env))
const serve = (t, handler) => listen(t, createServer(handler))

t.test('a stream is read however it is split, with CRLF, comments and no last blank line', async (t) => {
  const stream = `\ufeff: waiting\r\n\r\ndata:\r\n\r\ndata: {"choices":\r\ndata: [{"delta":{"content":"世界"}}]}\r\n\r\ndata: ${JSON.stringify(finished('🙂'))}`
  const url = await serve(t, async (_, response) => {
    for (const byte of Buffer.from(stream)) await tick(response.write(Buffer.of(byte)))
    response.end()
  })
  t.strictSame(await askAt(url)(), { parts: [text('世界🙂')], stop: 'end' })
})

t.test('a reply that was finished survives a connection that then breaks', async (t) => {
  const url = await serve(t, (_, response) => response.write(sse([finished('Hi')]), () => response.destroy()))
  t.strictSame(await askAt(url)(), { parts: [text('Hi')], stop: 'end' })
})

t.test('a request that was never sent is free, and one that was is not', async (t) => {
  const server = createServer((incoming) => incoming.socket.destroy())
  const url = await listen(t, server)
  t.has(await failureOf(askAt(url)()), { code: 'stream_cut', failure: { transient: true, billed: true } })
  t.has(await failureOf(askAt(url.replace('http', 'https'))()), {
    code: 'tls',
    failure: { transient: false, billed: false },
  })
  await once(server.close(), 'close')
  t.match(await failureOf(askAt(url)()), { code: 'network', message: url, failure: { transient: true, billed: false } })
})

t.test('a redirect is not followed', async (t) => {
  const elsewhere = await modelServer(t, { protocol: 'chat', reply: hello })
  const location = `${elsewhere.url}/chat/completions`
  const { ask } = await setUp(t, {
    protocol: 'chat',
    vendor: 'nvidia',
    reply: [{ status: 307, headers: { location } }],
  })
  t.match(await failureOf(ask()), { code: 'redirect', message: location, failure: { transient: false, billed: false } })
  t.strictSame(elsewhere.requests, [])
})

t.test('a queued request is polled for, and billed even if the polling fails', async (t) => {
  const seen = []
  const statuses = [202, 202, 200, 202, 500, 202]
  const url = await serve(t, ({ method, url, headers }, response) => {
    seen.push(`${method} ${url} ${headers.authorization}`)
    response.writeHead(statuses.shift(), statuses.length > 0 ? { 'NVCF-REQID': 'ticket' } : {})
    response.end(JSON.stringify({ choices: [{ message: { content: 'Hi' } }] }))
  })
  const ask = askAt(`${url}/v1`)
  t.strictSame((await ask()).parts, [text('Hi')])
  const poll = 'GET /v1/status/ticket Bearer secret'
  t.strictSame(seen, ['POST /v1/chat/completions Bearer secret', poll, poll])
  t.has(await failureOf(ask()), { code: 'server_error', failure: { billed: true } })
  t.has(await failureOf(ask()), { code: 'bad_reply', failure: { transient: false, billed: true } })
})

t.test('HTTP_PROXY is obeyed, with its password, unless NO_PROXY says otherwise', async (t) => {
  const server = await modelServer(t, { protocol: 'chat', reply: hello })
  const seen = []
  const proxy = await serve(t, (incoming, response) => {
    const { method, url, headers } = incoming
    seen.push([url, headers['proxy-authorization']])
    incoming.pipe(request(`${server.url}/chat/completions`, { method, headers }, (answer) => answer.pipe(response)))
  })
  const HTTP_PROXY = proxy.replace('http://', 'me:pass@')
  await askAt(server.url, { HTTP_PROXY })()
  await askAt(server.url, { HTTP_PROXY, NO_PROXY: '127.0.0.1' })()
  t.strictSame(seen, [[`${server.url}/chat/completions`, `Basic ${btoa('me:pass')}`]])
  t.equal(server.tally.rounds, 2)
  const error = await failureOf(askAt(server.url, { HTTP_PROXY: 'http://me:pass@[' })())
  t.match(error, { code: 'bad_proxy', message: /^(?!.*pass)/, failure: { transient: false, billed: false } })
})

t.test('HTTPS_PROXY gets a tunnel without the key, and one that never opens costs nothing', async (t) => {
  const baseUrl = (await serve(t)).replace('http', 'https')
  const proxy = createServer()
  const env = { HTTPS_PROXY: await listen(t, proxy) }

  const refused = failureOf(askAt(baseUrl, env)())
  const [tunnel, socket] = await once(proxy, 'connect')
  socket.end('HTTP/1.1 502 Bad Gateway\r\n\r\n')
  t.equal(tunnel.url, new URL(baseUrl).host)
  t.notMatch(JSON.stringify(tunnel.headers), 'secret')
  t.match(await refused, { code: 'network', message: /proxy/, failure: { billed: false } })

  proxy.on('connect', (_, silent) => t.teardown(() => silent.destroy()))
  const model = connect({ name: 'local:test', baseUrl, firstByteSeconds: 0.1 }, env)
  t.has(await failureOf(asker(model)()), { code: 'timeout', failure: { transient: true, billed: false } })
})

t.test('a process ends after its reply, even if the server holds the stream open', async (t) => {
  const url = await serve(t, (_, response) => response.write(sse([finished('Hi'), '[DONE]'])))
  const script = `
    import { connect } from '#lib/providers/connect.js'
    const request = { step: 's', messages: [], tools: [], maxOutputTokens: 9, signal: new AbortController().signal }
    console.log((await connect({ name: 'local:test', baseUrl: '${url}' }).generate(request)).stop)`
  const { stdout } = await promisify(execFile)(process.execPath, ['--input-type=module', '-e', script], { env: {} })
  t.equal(stdout, 'end\n')
})

t.test('an error thrown by onDelta is not mistaken for a network failure', async (t) => {
  const { ask } = await setUp(t, { protocol: 'chat', reply: hello })
  const bug = new Error('in the listener')
  t.equal(
    await failureOf(
      ask({
        onDelta: () => {
          throw bug
        },
      }),
    ),
    bug,
  )
})
