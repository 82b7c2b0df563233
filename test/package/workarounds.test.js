// What the libraries do that we work around, each under the file that does so. When one of these fails after an
// upgrade, that workaround has become needless or wrong. The short write is in test/atomic-write.test.js.
import { ChildProcess, spawnSync } from 'node:child_process'
import { getMaxListeners, once, setMaxListeners } from 'node:events'
import fs from 'node:fs'
import http from 'node:http'
import { createRequire } from 'node:module'
import path from 'node:path'
import { Readable } from 'node:stream'
import { text } from 'node:stream/consumers'
import { setImmediate as turn } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { types } from 'node:util'
import { DEFAULT_REQUEST_TIMEOUT_MSEC } from '@modelcontextprotocol/client'
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio'
import { calcPrice } from '@pydantic/genai-prices'
import { parse as lex } from 'es-module-lexer'
import ndjson from 'ndjson'
import pRetry from 'p-retry'
import { simpleGit } from 'simple-git'
import ssh2 from 'ssh2'
import t from 'tap'
import { Client, EnvHttpProxyAgent, request } from 'undici'
import { parse as parseYaml } from 'yaml'
import { z } from 'zod'
import { CHECKOUT, cleanEnv, NODE, SMALL_DISK } from '../support/cli.js'
import { needs } from '../support/programs.js'
import { scratch } from '../support/run.js'
import { cuttableProxy, startSshd } from '../support/sshd.js'

/** Runs a module's source where the library with this name would find its imports. */
function evaluate(source, { beside, wrapper = [] }) {
  const cwd = path.dirname(fileURLToPath(import.meta.resolve(beside)))
  const [command, ...args] = [...wrapper, ...NODE, '--input-type=module', '-e', source]
  return spawnSync(command, args, { cwd, env: cleanEnv(), encoding: 'utf8' })
}

t.test('lib/cli/guards.ts: after write-file-atomic, a write past a size limit kills the process', async (t) => {
  const file = JSON.stringify(path.join(scratch(t), 'file'))
  const overflow = `(await import('node:fs')).writeFileSync(${file}, 'x'.repeat(100_000))`
  const use = `(await import('write-file-atomic')).sync(${file}, '')`
  const where = { beside: 'write-file-atomic', wrapper: SMALL_DISK }
  t.match(evaluate(overflow, where), { status: 1, stderr: /EFBIG/ }, 'without it, the write only fails')
  t.equal(evaluate(`${use}; ${overflow}`, where).signal, 'SIGXFSZ')
})

t.test('scripts/bundle/script.js: zod-to-json-schema takes only an enum from zod 3', async (t) => {
  const folder = path.dirname(fileURLToPath(import.meta.resolve('zod-to-json-schema')))
  const sources = fs
    .readdirSync(folder, { recursive: true })
    .filter((file) => file.endsWith('.js'))
    .map((file) => fs.readFileSync(path.join(folder, file), 'utf8'))
  const imported = sources.flatMap((source) => source.match(/^import .* from ["']zod.*/gm) ?? [])
  t.same(
    new Set(imported.map((line) => line.match(/\w+/g).join(' '))),
    new Set(['import ZodFirstPartyTypeKind from zod v3']),
  )
})

t.test('scripts/bundle/script.js: write-file-atomic and string-width', async (t) => {
  const sourceOf = (file) => fs.readFileSync(path.join(CHECKOUT, 'node_modules', file), 'utf8')
  t.match(sourceOf('write-file-atomic/lib/index.js'), /\b__filename\b/, 'write-file-atomic reads __filename')
  t.match(sourceOf('yargs/lib/platform-shims/esm.mjs'), /^import \w+ from 'string-width'/m, 'yargs loads string-width')

  const ascii = String.fromCharCode(...Array.from({ length: 95 }, (_, index) => 32 + index))
  const source = `import width from 'string-width'; console.log(width(${JSON.stringify(ascii)}), width('字'))`
  for (const beside of ['yargs', 'cliui', 'wrap-ansi']) {
    t.equal(evaluate(source, { beside }).stdout, '95 2\n', `which ${beside} needs only beyond printable ASCII`)
  }
})

t.test('scripts/bundle/script.js: what the script requires has the exports that an import would find', async (t) => {
  const script = fs.readFileSync(path.join(CHECKOUT, 'dist/bundle/script.js'), 'utf8')
  const names = new Set([...script.matchAll(/\b__require\("(?!node:)(.+?)"\)/g)].map(([, name]) => name))
  t.ok(names.has('undici'))
  for (const name of names) {
    const required = createRequire(import.meta.url)(name)
    const { default: byDefault, ...named } = await import(name)
    const differs = (key) => key !== 'module.exports' && typeof named[key] !== typeof required[key]
    t.same(Object.keys(named).filter(differs), [], name)
    t.ok(byDefault === required || typeof byDefault === typeof required.default, `${name}'s default`)
    t.notOk(types.isModuleNamespaceObject(required), `${name} is CommonJS, which every Node can require`)
  }
})

t.test('scripts/bundle/script.js: no bundled package imports in a way that the script cannot', async (t) => {
  const script = fs.readFileSync(path.join(CHECKOUT, 'dist/bundle/script.js'), 'utf8')
  const [imports] = await lex(script.replaceAll('$mport(', 'import('))
  t.ok(imports.length > 0)
  t.same(
    imports.filter(({ type, attributesStart }) => type !== 'dynamic' || attributesStart !== -1),
    [],
    'every import is dynamic and has no attributes',
  )
})

t.test('lib/journal/parse.ts: ndjson', async (t) => {
  const parser = ndjson.parse({ strict: false }).on('error', () => undefined)
  parser.write('{"a":"\u2028"}\nbroken\n\n{"b":2}\n{"c":3}')
  t.same(parser.read(), { a: '\u2028' }, 'parses at once, and splits only at a line feed')
  t.same(parser.read(), { b: 2 }, 'passes over bad and blank lines, and does not say where they were')
  t.equal(parser.read(), null, 'holds back a last line that has no line feed')
})

t.test('lib/run/engine/attempts.ts: p-retry', async (t) => {
  const throwing = (thrown) => {
    let tries = 0
    const fail = () => (tries++, Promise.reject(thrown))
    return pRetry(fail, { retries: 1, minTimeout: 0, shouldRetry: () => true }).catch((error) => ({ error, tries }))
  }
  t.equal((await throwing(new Error('no'))).tries, 2)
  t.equal((await throwing(new TypeError('no'))).tries, 1, 'gives up on a TypeError')
  t.type((await throwing('no')).error, TypeError, 'replaces what is not an Error')
})

t.test('lib/git/git.ts: simple-git', needs('git'), async (t) => {
  const baseDir = scratch(t, {
    // What it leaves behind prints once the folder is gone, or in a minute.
    late: '#!/bin/sh\n(for _ in $(seq 600); do [ -e late ] || break; sleep 0.1; done; echo late) &\n',
  })
  const failing = ['config', '--file', '/dev/null', '--get', 'no.such']
  t.equal(spawnSync('git', failing).status, 1)
  t.equal(await simpleGit({ baseDir }).raw(failing), '', 'takes a silent failure for success')

  const binary = path.join(baseDir, 'late')
  fs.chmodSync(binary, 0o755)
  const git = simpleGit({ baseDir, binary, unsafe: { allowUnsafeCustomBinary: true } })
  t.equal(await git.raw(['status']), '', 'does not wait for the end of the output')

  const timers = t.capture(globalThis, 'setTimeout', setTimeout)
  const waitsAfter = async (args) => {
    await simpleGit({ baseDir, completion: { onClose: true, onExit: false } }).raw(args)
    return timers().some(({ args }) => args[1] === 50)
  }
  t.same([await waitsAfter(['version']), await waitsAfter(failing)], [false, true], 'waits after a silent command')
})

t.test('lib/providers/transport/http.ts and lib/remote/mirror/transport.ts: undici', async (t) => {
  const connecting = []
  const client = new Client('http://127.0.0.1', { connect: (_options, callback) => connecting.push(callback) })
  const setting = (name) => client[Object.getOwnPropertySymbols(client).find((key) => key.description === name)]
  t.same([setting('headers timeout'), setting('body timeout')], [300_000, 300_000], 'gives up after 300 s')

  const seen = { isRead: false, isSettled: false }
  function* body() {
    seen.isRead = true
    yield 'body'
  }
  const stop = new AbortController()
  const sent = client
    .request({ path: '/', method: 'POST', body: Readable.from(body()), signal: stop.signal })
    .catch(() => (seen.isSettled = true))
  while (connecting.length === 0) await turn()
  await turn()
  t.notOk(seen.isRead, 'reads no body before it has a connection')
  stop.abort()
  await turn()
  t.notOk(seen.isSettled, 'does not cancel a request that is still connecting')
  connecting[0](new Error('refused'))
  await sent
  await client.destroy()
})

t.test('wherever a proxy is used: undici', async (t) => {
  const proxy = http.createServer((_request, response) => response.end('proxied'))
  await once(proxy.listen(0, '127.0.0.1'), 'listening')
  const httpProxy = `http://127.0.0.1:${proxy.address().port}`
  const dispatcher = new EnvHttpProxyAgent({ httpProxy, noProxy: '', proxyTunnel: false, proxyTls: { port: 0 } })
  t.teardown(() => dispatcher.destroy().then(() => proxy.close()))
  t.equal(await (await request(httpProxy, { dispatcher })).body.text(), 'proxied', 'does not use the port in proxyTls')

  const declarations = fs.readFileSync(path.join(CHECKOUT, 'node_modules/undici/types/connector.d.ts'), 'utf8')
  t.match(
    declarations,
    /type BuildOptions = \(ConnectionOptions \| TcpNetConnectOpts \| IpcNetConnectOpts\)/,
    'though its type demands one',
  )
  t.throws(() => new EnvHttpProxyAgent({ httpProxy: new URL(httpProxy).host }), 'takes no proxy without a scheme')
})

t.test(
  "lib/run/engine/scope.ts: undici's fetch asks for a signal's limit of listeners, and Node 20 cannot say 0",
  async (t) => {
    const source = fs.readFileSync(path.join(CHECKOUT, 'node_modules/undici/lib/web/fetch/request.js'), 'utf8')
    t.match(source, 'getMaxListeners(signal)')
    const { signal } = new AbortController()
    setMaxListeners(0, signal)
    if (process.version.startsWith('v20.')) t.throws(() => getMaxListeners(signal))
  },
)

t.test('lib/remote/ssh: ssh2', needs('sshd', 'ssh-keygen'), async (t) => {
  const { target } = await startSshd(t)
  const proxy = await cuttableProxy(t, target.port)
  const client = new ssh2.Client().on('error', () => undefined)
  t.teardown(() => client.destroy())
  const exec = (line, use) =>
    new Promise((resolve, reject) => client.exec(line, (error, raw) => (error ? reject(error) : resolve(use(raw)))))

  const login = { host: target.host, port: proxy.port, username: target.user, privateKey: fs.readFileSync(target.key) }
  client.connect({ ...login, hostVerifier: async () => false, readyTimeout: 0 })
  await t.resolves(once(client, 'ready'), 'takes the promise of a no for a yes')

  const isAnswered = await exec('true', async (raw) => {
    let isAnswered = false
    raw.resume().write(Buffer.alloc(16 << 20), () => (isAnswered = true))
    await once(raw, 'close')
    await turn()
    return isAnswered
  })
  t.notOk(isAnswered, 'never answers a write that the other side will not take')

  const cutShort = exec('cat', (raw) => (proxy.cut(), text(raw)))
  await t.resolves(cutShort, 'ends the output cleanly when the connection is cut')

  const busy = new ssh2.Client()
  t.teardown(() => busy.destroy())
  const timers = t.capture(globalThis, 'setInterval', setInterval)
  busy.connect({ ...login, port: target.port, keepaliveInterval: 600_000 })
  await once(busy, 'ready')
  const [tick] = timers().findLast(({ args }) => args[1] === 600_000).args
  const errors = []
  busy.on('error', ({ message }) => errors.push(message))
  // No answer can come between these, as none can while they wait behind an upload.
  for (let count = 0; count < 4; count++) tick()
  t.same(
    errors,
    ['Keepalive timeout'],
    'hangs up on a living server after three keepalives that are still on their way',
  )
})

t.test('lib/remote/backends/lambda/keys.ts: ssh2 now and then makes a key that it cannot read', async (t) => {
  const isMalformed = () => ssh2.utils.parseKey(ssh2.utils.generateKeyPairSync('ed25519').private) instanceof Error
  t.ok(Array.from({ length: 8000 }).some(isMalformed))
})

t.test(
  'lib/providers/pricing/price-list.ts: the price list gives an unknown model the price of an older one',
  async (t) => {
    t.equal(calcPrice({}, 'claude-3-haiku-unheard-of', { providerId: 'anthropic' })?.model.id, 'claude-3-haiku')
  },
)

t.test('lib/providers/protocols/schemas.ts and lib/tools/page.ts: zod bounds every integer', async (t) => {
  t.has(z.toJSONSchema(z.int()), { minimum: Number.MIN_SAFE_INTEGER, maximum: Number.MAX_SAFE_INTEGER })
})

t.test('lib/tools/skill/front-matter.ts: yaml does not take a no-break space for a space', async (t) => {
  t.equal(parseYaml('name:\u00A0review'), 'name:\u00A0review')
})

t.test('lib/tools/mcp.ts: the MCP client gives up after a minute', async (t) => {
  t.equal(DEFAULT_REQUEST_TIMEOUT_MSEC, 60_000)
})

t.test('lib/tools/mcp/connection.ts: the MCP client waits before it ends a server, and ends only that', async (t) => {
  const transport = new StdioClientTransport({ command: 'sleep', args: ['600'] })
  const ended = new Promise((resolve) => (transport.onclose = resolve))
  await transport.start()
  const timers = t.capture(globalThis, 'setTimeout', setTimeout)
  const signalled = t.capture(ChildProcess.prototype, 'kill', ChildProcess.prototype.kill)
  const closed = transport.close()
  const [[endWait, ms]] = timers().map(({ args }) => args)
  t.same([ms, signalled()], [2000, []])
  endWait()
  await Promise.all([closed, ended])
  t.same(signalled()[0].args, ['SIGTERM'])
})
