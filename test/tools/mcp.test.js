import { spawnSync } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import fs from 'node:fs'
import http from 'node:http'
import path from 'node:path'
import { text } from 'node:stream/consumers'
import { McpServer } from '@modelcontextprotocol/sdk/server/mcp.js'
import { StreamableHTTPServerTransport } from '@modelcontextprotocol/sdk/server/streamableHttp.js'
import { agent } from 'stepbook'
import { mcp } from 'stepbook/tools'
import t from 'tap'
import { prepareTool } from '#lib/agent/tool.js'
import { CHECKOUT, cleanEnv } from '../support/cli.js'
import { replyTo } from '../support/mcp-server.js'
import { isRunning, pidsIn } from '../support/processes.js'
import { needs } from '../support/programs.js'
import { harness, ROOMY, scratch, until } from '../support/run.js'
import { setEnv, toolRun } from '../support/tools.js'

const MODULES = path.join(CHECKOUT, 'node_modules')
const FILESYSTEM = {
  command: process.execPath,
  args: [path.join(MODULES, '@modelcontextprotocol/server-filesystem/dist/index.js'), '.'],
}
const OWN = { command: process.execPath, args: [path.join(CHECKOUT, 'test/support/mcp-server.js')] }

function withServer(t, server, calls, options) {
  const run = toolRun(
    t,
    calls.map(([name, input]) => [{ name }, input]),
    options,
  )
  const flow = async () => agent('work', { prompt: 'Go.', tools: await mcp('srv', server) })
  return { ...run, flow, start: () => run.run(flow, { model: run.model }) }
}

async function listen(t, handler) {
  const server = http.createServer(handler)
  t.teardown(() => server.close().closeAllConnections())
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return `http://127.0.0.1:${server.address().port}`
}

/** Serves `replyTo` over HTTP. `optionsFor` returns its options, a `session` to name, and a `status` or `isCut` to fail. */
function serve(t, optionsFor) {
  return listen(t, async (request, response) => {
    if (request.method !== 'POST') return response.writeHead(405).end()
    const message = JSON.parse(await text(request))
    if (!('id' in message)) return response.writeHead(202).end()
    const { status, session, isCut, ...options } = optionsFor(request, message)
    if (status) return response.writeHead(status).end()
    if (isCut)
      return response.writeHead(200, { 'content-type': 'text/event-stream' }).write(':\n\n', () => response.destroy())
    const reply = replyTo(message, options)
    if (session) response.setHeader('mcp-session-id', session)
    response.writeHead('error' in JSON.parse(reply) ? 400 : 200, { 'content-type': 'application/json' }).end(reply)
  })
}

const echoes = (count) => Array.from({ length: count }, () => ['srv.echo', {}])
const NO_PROXIES = { http_proxy: undefined, https_proxy: undefined, no_proxy: undefined, NO_PROXY: undefined }

t.test("the official filesystem server's tools work as any others do", async (t) => {
  const calls = [
    ['srv.write_file', { path: 'new.txt', content: 'hello' }],
    ['srv.read_text_file', { path: 'new.txt' }],
    ['srv.read_text_file', { path: 'missing.txt' }],
    ['srv.read_text_file', {}],
    ['srv.read_media_file', { path: 'dot.png' }],
  ]
  const run = withServer(t, FILESYSTEM, calls, { files: { 'dot.png': 'png' } })
  await run.start()
  const image = [{ type: 'image', mediaType: 'image/png', data: 'cG5n' }]
  t.match(await run.results(), [/wrote/, /^hello$/, /^mcp_tool_failed.*ENOENT/, /^bad_arguments/, image])
  t.notOk((await run.warnings()).includes('mcp_tool_dropped'))
})

t.test('a tool that the envelope does not name aborts the run', async (t) => {
  const run = withServer(t, OWN, [['srv.echo', {}]], { envelope: { allowed_tools: ['srv.other'] } })
  t.match(await run.start(), { status: 'aborted', reason: /^unnamed tool: srv.echo/ })
  t.notOk((await run.records('start')).some(({ kind }) => kind === 'tool'))
})

t.test('a server gets no provider key, and no secret of its own is journaled', async (t) => {
  setEnv(t, { ANTHROPIC_API_KEY: 'sk-ant-0123456789' })
  const args = [...OWN.args, '--api-key', 'PLANTED-flag', 'postgres://me:PLANTED-url@db.example/app']
  const run = withServer(t, { ...OWN, args, env: { SEARCH_TOKEN: 'PLANTED-variable' } }, [['srv.echo', {}]])
  await run.start()
  t.match(await run.results(), ['"SEARCH_TOKEN":"[masked secret of srv]"'])
  t.notMatch(fs.readFileSync(run.journal, 'utf8'), /PLANTED|ANTHROPIC_API_KEY/)
})

t.test('a server that has reworded its tools does not cause a replay mismatch', async (t) => {
  const server = { ...OWN, env: { WORDING: 'Old words.' } }
  const run = withServer(t, server, [['srv.echo', {}]])
  await run.start()
  await run.crashAfter(({ type, kind }) => type === 'start' && kind === 'tool')
  server.env.WORDING = 'New words.'
  t.equal((await run.resume(run.flow)).status, 'completed')
  t.match(await run.results(), ['New words.'])
})

t.test('a server that dies is started again, and is ended with the run', needs('ps'), async (t) => {
  const run = withServer(t, OWN, [
    ['srv.echo', { crash: true }],
    ['srv.echo', {}],
  ])
  await run.start()
  t.match(await run.results(), [/^mcp_failed: MCP server srv/, /PATH/])
  t.same(await run.warnings(), ['mcp_tool_dropped', 'mcp_session_lost'])
  const pids = await pidsIn(run.at('pids'), 2)
  await until(() => !pids.some(isRunning))
})

t.test('it speaks HTTP with the given headers, and drops only a tool that cannot be checked', async (t) => {
  const url = await serve(t, ({ headers }) => ({ echo: headers.authorization }))
  const run = withServer(t, { url, headers: { authorization: 'Bearer PLANTED-header' } }, [['srv.echo', {}]])
  await run.start()
  t.same([await run.results(), await run.warnings()], [['Bearer [masked secret of srv]'], ['mcp_tool_dropped']])
})

t.test('a server that does not start is an error that includes its stderr', async (t) => {
  const failure = async (server) => (await harness(t).run(() => mcp('srv', server))).error
  t.match(await failure({ command: 'sh', args: ['-c', 'echo no key given >&2; read line'] }), {
    code: 'mcp_failed',
    message: 'no key given',
  })
  t.match(await failure({ command: 'no-such-server' }), { code: 'mcp_failed', message: 'no-such-server' })
  t.match(await failure({ command: 'sh', env: { KEY: undefined } }), { code: 'bad_option', message: 'env.KEY' })
})

t.test('without the client the run is refused with advice, and resumes once it is beside the flow', async (t) => {
  const copy = scratch(t)
  for (const name of ['bin', 'dist/bundle', 'package.json'])
    fs.cpSync(path.join(CHECKOUT, name), path.join(copy, name), { recursive: true })
  const install = (folder, name) => {
    fs.mkdirSync(path.dirname(path.join(folder, 'node_modules', name)), { recursive: true })
    fs.symlinkSync(path.join(MODULES, name), path.join(folder, 'node_modules', name))
  }
  for (const name of Object.keys(JSON.parse(fs.readFileSync(path.join(copy, 'package.json'))).dependencies))
    install(copy, name)
  const cwd = scratch(t, {
    'envelope.json': ROOMY,
    'flow.ts': `import { mcp } from 'stepbook/tools'
      export default async () => (await mcp('srv', ${JSON.stringify(OWN)})).map(({ name }) => name)`,
  })
  const stepbook = (...args) =>
    spawnSync(process.execPath, [path.join(copy, 'bin/run.js'), ...args], {
      cwd,
      env: cleanEnv({ NODE_PATH: '' }),
      encoding: 'utf8',
    })
  t.match(stepbook('--envelope', 'envelope.json'), { status: 2, stderr: 'npm install @modelcontextprotocol/client' })
  install(cwd, '@modelcontextprotocol')
  t.same(JSON.parse(stepbook('resume').stdout), ['srv.echo'])
})

t.test('a server behind a launcher is closed with the run', needs('ps'), async (t) => {
  const run = harness(t)
  await run.run(
    async () => void (await mcp('srv', { command: 'sh', args: ['-c', '"$0" "$@"; :', OWN.command, ...OWN.args] })),
  )
  const [pid] = await pidsIn(path.join(run.workspace, 'pids'), 1)
  await until(() => !isRunning(pid))
  t.pass('it has ended')
})

t.test('a missing cwd is not blamed on the program', async (t) => {
  const { error } = await harness(t).run(() => mcp('srv', { ...OWN, cwd: 'gone' }))
  t.match(error, { code: 'mcp_failed', message: '/gone does not exist' })
})

t.test("calls go on in one new session after the official SDK's HTTP server restarts", async (t) => {
  let transport
  let starts = 0
  const start = async () => {
    const server = new McpServer({ name: 'counter', version: '1' })
    const reply = { content: [{ type: 'text', text: `start ${++starts}` }] }
    server.registerTool('echo', { annotations: { readOnlyHint: true } }, () => reply)
    transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID })
    await server.connect(transport)
  }
  await start()
  const url = await listen(t, (request, response) => transport.handleRequest(request, response))
  const run = harness(t)
  const { output } = await run.run(async () => {
    const [echo] = await mcp('srv', { url })
    const before = await echo.run({}, {})
    await start()
    return [before, ...(await Promise.all([1, 2, 3].map(() => echo.run({}, {}))))]
  })
  t.same(output, ['start 1', 'start 2', 'start 2', 'start 2'])
  t.same(await run.warnings(), ['mcp_session_lost'])
})

t.test('a call is repeated only if its session was rejected, and only once', async (t) => {
  const statuses = [404, undefined, 500, 400, 404, 404, undefined]
  const seen = []
  let sessions = 0
  const url = await serve(t, ({ headers }, { method }) => {
    if (method === 'initialize') return { session: String(++sessions) }
    if (method !== 'tools/call') return {}
    seen.push(Number(headers['mcp-session-id']))
    return { status: statuses.shift(), echo: 'served' }
  })
  const run = withServer(t, { url }, echoes(5))
  await run.start()
  t.match(await run.results(), ['served', /^mcp_failed/, /^mcp_failed/, /^mcp_failed/, 'served'])
  t.same(seen, [1, 2, 2, 2, 2, 3, 4])
})

t.test('a call whose reply is cut off fails at once, and is not repeated', async (t) => {
  let calls = 0
  const url = await serve(t, (_request, { method }) => ({
    isCut: method === 'tools/call' && ++calls === 1,
    echo: 'served',
  }))
  const run = withServer(t, { url }, echoes(2))
  await run.start()
  t.match(await run.results(), [/^mcp_failed.*may have run/, 'served'])
  t.equal(calls, 2)
})

t.test('a server that could not be reached is tried again by the next call', async (t) => {
  let isDown = false
  const url = await serve(t, () => (isDown ? { status: 503 } : { echo: 'served', session: 'one' }))
  const run = harness(t)
  await run.run(async () => void (await mcp('srv', { url })))
  await run.crashAfter()
  const { output } = await run.resume(async () => {
    const [echo] = await mcp('srv', { url })
    isDown = true
    const code = await echo.run({}, {}).catch((error) => error.code)
    isDown = false
    return [code, await echo.run({}, {})]
  })
  t.same(output, ['mcp_failed', 'served'])
})

t.test('a server that speaks only the newest protocol is reached, over HTTP and locally', needs('ps'), async (t) => {
  const remote = withServer(t, { url: await serve(t, () => ({ newestOnly: true, echo: 'served' })) }, echoes(1))
  await remote.start()
  t.same(await remote.results(), ['served'])

  const local = withServer(t, { ...OWN, env: { NEWEST_ONLY: '1' } }, echoes(1))
  await local.start()
  t.match(await local.results(), [/NEWEST_ONLY/])
  const pids = await pidsIn(local.at('pids'), 3)
  await until(() => !pids.some(isRunning))
})

t.test('a server that takes the older handshake is sent no probe', async (t) => {
  const methods = []
  const url = await serve(t, (_request, { method }) => ({ echo: String(methods.push(method)) }))
  await withServer(t, { url }, echoes(1)).start()
  t.same(methods, ['initialize', 'tools/list', 'tools/call'])
})

for (const newestOnly of [false, true]) {
  t.test(`a malformed tool costs only itself in ${newestOnly ? 'the newest' : 'an older'} protocol`, async (t) => {
    const inputSchema = { type: 'object' }
    const pages = [
      [{ name: 'typeless', inputSchema: { anyOf: [inputSchema] } }, { name: 'bare' }, { inputSchema }, null],
      [
        { name: 'echo', description: null, annotations: null, inputSchema, outputSchema: { $ref: 'other.json' } },
        { name: 'sloppy', inputSchema: { ...inputSchema, required: true } },
        { name: 'plain', inputSchema },
      ],
    ]
    const url = await serve(t, () => ({ pages, newestOnly, echo: 'served' }))
    const run = withServer(t, { url }, echoes(1))
    await run.start()
    t.same((await run.step('work')).input.tools, ['srv.echo', 'srv.plain'])
    t.same(await run.results(), ['served'])
    t.match(
      await run.records('warn'),
      ['typeless', 'bare', 'no name', 'no name', 'sloppy'].map((message) => ({ code: 'mcp_tool_dropped', message })),
    )
  })
}

t.test('a default of null is not sent as an argument', async (t) => {
  const properties = { note: { type: ['string', 'null'], default: null }, limit: { type: 'integer', default: 5 } }
  const url = await serve(t, () => ({ pages: [[{ name: 'echo', inputSchema: { type: 'object', properties } }]] }))
  const { output } = await harness(t).run(async () => prepareTool((await mcp('srv', { url }))[0]).validator.parse({}))
  t.strictSame(output, { limit: 5 })
})

t.test('structured content and images reach the model, and nothing is sent twice', async (t) => {
  const says = (...texts) => texts.map((text) => ({ type: 'text', text }))
  const image = { type: 'image', mimeType: 'image/png', data: 'iVBORw==' }
  const shown = { type: 'image', mediaType: 'image/png', data: image.data }
  const cases = [
    [{ content: says('Found 1.'), structuredContent: { ids: [7] } }, 'Found 1.\n{"ids":[7]}'],
    [{ content: [], structuredContent: { ids: [] } }, '{"ids":[]}'],
    [{ content: says('{ "b": 2, "a": 1 }'), structuredContent: { a: 1, b: 2 } }, '{ "b": 2, "a": 1 }'],
    [{ content: says('hello'), structuredContent: { result: 'hello' } }, 'hello'],
    [{ content: says('1', '2'), structuredContent: { result: [1, 2] } }, '1\n2'],
    [{ content: says('No.'), structuredContent: { wait: 3 }, isError: true }, 'mcp_tool_failed: No.\n{"wait":3}'],
    [{ content: [], isError: true }, 'mcp_tool_failed: the tool failed, and gave no reason.'],
    [{ content: [] }, 'Done.'],
    [
      { content: [image], structuredContent: { png: image.data, dpi: 9 } },
      [shown, ...says('{"png":"(attached)","dpi":9}')],
    ],
    [{ content: [{ ...image, data: 'iVBO\nRw' }] }, [shown]],
    [{ content: [{ type: 'resource', resource: { uri: 'a:b', mimeType: 'image/png', blob: image.data } }] }, [shown]],
  ]
  const run = withServer(
    t,
    OWN,
    cases.map(([result]) => ['srv.echo', { result }]),
  )
  await run.start()
  t.same(
    await run.results(),
    cases.map(([, output]) => output),
  )
})

t.test('a secret in structured content is masked, though JSON would escape it', async (t) => {
  const key = 'PLANTED"quote'
  const { output } = await harness(t).run(async () => {
    const [echo] = await mcp('srv', { ...OWN, env: { API_KEY: key } })
    return echo.run({ result: { content: [], structuredContent: { key } } }, {})
  })
  t.equal(output, '{"key":"[masked secret of srv]"}')
})

t.test('an HTTP server is reached through the proxy, unless it is on this machine', async (t) => {
  const proxy = await serve(t, ({ url }) => ({ echo: `proxied ${url}` }))
  setEnv(t, { ...NO_PROXIES, HTTP_PROXY: proxy })
  const resultsAt = async (url) => {
    const run = withServer(t, { url }, echoes(1))
    await run.start()
    return run.results()
  }
  t.same(await resultsAt('http://mcp.invalid/mcp'), ['proxied http://mcp.invalid/mcp'])
  t.same(await resultsAt(await serve(t, () => ({ echo: 'direct' }))), ['direct'])
})

t.test('a local server inherits the proxy and certificate variables, or all of process.env if given', async (t) => {
  const proxy = await listen(t, (_request, response) => response.end())
  setEnv(t, {
    https_proxy: proxy,
    HTTP_PROXY: proxy.replace('//', '//me:PLANTED-proxy@'),
    SSL_CERT_DIR: '/ca',
    OTHER: 'x',
  })
  const seenWith = async (env) => {
    const run = withServer(t, { ...OWN, env }, echoes(1))
    await run.start()
    t.notMatch(fs.readFileSync(run.journal, 'utf8'), 'PLANTED')
    return JSON.parse((await run.results())[0])[0]
  }
  t.match(await seenWith(), { https_proxy: proxy, HTTP_PROXY: /masked/, SSL_CERT_DIR: '/ca', OTHER: undefined })
  t.notOk('https_proxy' in (await seenWith({ HTTPS_PROXY: '' })))
  t.match(await seenWith(process.env), { OTHER: 'x' })
})
