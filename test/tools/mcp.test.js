import { spawnSync } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import http from 'node:http'
import path from 'node:path'
import { text } from 'node:stream/consumers'
import { agent } from 'stepbook'
import { mcp } from 'stepbook/tools'
import t from 'tap'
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
  const pids = await pidsIn(run.at('pids'), 2)
  await until(() => !pids.some(isRunning))
})

t.test('it speaks HTTP with the given headers, and drops only a tool that cannot be checked', async (t) => {
  const server = http.createServer(async (request, response) => {
    if (request.method !== 'POST') return response.writeHead(405).end()
    const message = JSON.parse(await text(request))
    if (!('id' in message)) return response.writeHead(202).end()
    response
      .setHeader('content-type', 'application/json')
      .end(replyTo(message, { echo: request.headers.authorization }))
  })
  t.teardown(() => server.close().closeAllConnections())
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const url = `http://127.0.0.1:${server.address().port}/mcp`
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
