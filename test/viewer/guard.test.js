import fs from 'node:fs'
import path from 'node:path'
import t from 'tap'
import { exec } from 'stepbook'
import { serve } from '#lib/viewer/server.js'
import { harness, ROOMY, scratch } from '../support/run.js'
import { clientOf } from '../support/viewer.js'

const FLOW = 'export default () => 1'
const h = harness(t, {
  files: {
    'private.txt': 'not for the page',
    'flows/good/envelope.json': ROOMY,
    'flows/good/flow.ts': FLOW,
    'flows/leads-out/envelope.json': { ...ROOMY, flow: '../../other/flow.ts' },
    'flows/linked-flow/envelope.json': ROOMY,
    'other/envelope.json': ROOMY,
    'other/flow.ts': FLOW,
  },
})
const at = (file) => path.join(h.workspace, file)
const { output } = await h.run(() => exec('say', ['echo', 'hello']))
const server = await serve({ dir: h.dir, flows: at('flows'), port: 0 })
t.teardown(server.close)
const viewer = clientOf(server.url)
const authorization = `Bearer ${viewer.token}`

const ROUTES = [
  ...['/', '/nothing', '/api/flows', '/api/flow', '/api/runs', '/api/runs/test'].map((route) => ['GET', route]),
  ...['step', 'log', 'events', 'remote'].map((route) => ['GET', `/api/runs/test/${route}`]),
  ...['resume', 'fork', 'answer', 'send', 'interrupt'].map((route) => ['POST', `/api/runs/test/${route}`]),
  ['POST', '/api/runs'],
]

async function statusesWith(headers, query = '') {
  const responses = await Promise.all(ROUTES.map(([method, route]) => viewer.send(method, route + query, '', headers)))
  return [...new Set(responses.map(({ status }) => status))]
}

t.test('it listens on loopback, with a new token each time', async (t) => {
  t.match(server.url, /^http:\/\/127\.0\.0\.1:\d+\/\?token=[0-9a-f]{48}$/)
  const second = await serve({ dir: h.dir, port: 0 })
  t.teardown(second.close)
  t.not(clientOf(second.url).token, viewer.token)
  await t.rejects(serve({ dir: h.dir, port: Number(viewer.port) }), { code: 'bad_port', message: /in use.*--port 0/ })
})

t.test('every route needs the token', async (t) => {
  t.strictSame(await statusesWith({}), [401])
  t.strictSame(await statusesWith({ authorization: authorization.slice(0, -1) }), [401])
  t.strictSame(await statusesWith({ cookie: `token=${viewer.token}` }, '?token='), [401])
  t.match(await viewer.get('/', {}), { body: /Open the address that "serve" printed/ })
  t.equal((await viewer.get(`/api/runs?token=${viewer.token}`, {})).status, 200)
})

t.test('the token is no use under another name, or from another page', async (t) => {
  for (const host of ['viewer.test', `127.0.0.1.viewer.test:${viewer.port}`]) {
    t.strictSame(await statusesWith({ authorization, host }), [403], host)
  }
  for (const origin of ['http://viewer.test', 'http://127.0.0.1:1', 'null']) {
    t.strictSame(await statusesWith({ authorization, origin }), [403], origin)
  }
  const tunnel = { authorization, host: 'localhost:9000', origin: 'http://localhost:9000' }
  t.equal((await viewer.get('/api/runs', tunnel)).status, 200, 'a forwarded port is still this machine')
})

t.test('the page may run only its own script, and passes its token to nobody', async (t) => {
  const { headers, body } = await viewer.get(`/?token=${viewer.token}`, {})
  const policy = headers['content-security-policy']
  t.match(policy, /^default-src 'none'; script-src 'sha256-[\w+/=]+'; style-src 'sha256-[\w+/=]+'; /)
  t.match(policy, /connect-src 'self'.*frame-ancestors 'none'$/)
  t.hasStrict(headers, { 'referrer-policy': 'no-referrer', 'cache-control': 'no-store' })
  t.strictSame(
    Object.keys(headers).filter((name) => /cookie|access-control/.test(name)),
    [],
  )
  t.notMatch(body, viewer.token)
  t.hasStrict((await viewer.get('/api/runs', {})).headers, { 'content-security-policy': policy }, 'nor may an error')
})

t.test('nothing outside the runs folder is served', async (t) => {
  const outside = scratch(t, { 'journal.ndjson': fs.readFileSync(h.journal) })
  fs.symlinkSync(outside, path.join(h.dir, 'runs/linked'))
  fs.mkdirSync(path.join(h.dir, 'runs/hollow'))
  fs.symlinkSync(path.join(outside, 'journal.ndjson'), path.join(h.dir, 'runs/hollow/journal.ndjson'))
  for (const id of [
    'linked',
    'hollow',
    outside,
    path.relative(path.join(h.dir, 'runs'), outside),
    '../latest',
    'a\0',
  ]) {
    t.hasStrict(await viewer.get(`/api/runs/${encodeURIComponent(id)}`), { body: { error: { code: 'no_such_run' } } })
  }
  t.strictSame(
    (await viewer.read('/api/runs')).runs.map(({ id }) => id),
    ['test'],
  )
  t.equal((await viewer.get('/../private.txt')).status, 404)

  t.equal((await viewer.read('/api/runs/test/log?id=say')).text, 'hello\n')
  t.equal((await viewer.read('/api/runs/test/log?id=../../../../private.txt')).text, '')
  fs.rmSync(output.log)
  fs.symlinkSync(at('private.txt'), output.log)
  t.equal((await viewer.read('/api/runs/test/log?id=say')).text, '')
})

t.test('only flows under --flows are launched', async (t) => {
  fs.symlinkSync(at('other'), at('flows/linked'))
  fs.symlinkSync(at('other/envelope.json'), at('flows/good/linked.envelope.json'))
  fs.symlinkSync(at('other/flow.ts'), at('flows/linked-flow/flow.ts'))
  const before = fs.readdirSync(path.join(h.dir, 'runs'))
  const refusals = {
    '../other/envelope.json': 'no_such_flow',
    [at('other/envelope.json')]: 'no_such_flow',
    'linked/envelope.json': 'no_such_flow',
    'good/linked.envelope.json': 'no_such_flow',
    'leads-out/envelope.json': 'bad_flow',
    'linked-flow/envelope.json': 'bad_flow',
  }
  for (const [flow, code] of Object.entries(refusals)) {
    t.equal((await viewer.post('/api/runs', { flow })).body.error.code, code, flow)
    t.equal((await viewer.read(`/api/flow?name=${encodeURIComponent(flow)}`)).error.code, code)
  }
  const flow = 'good/envelope.json'
  for (const more of [{ model: `scripted:${at('private.txt')}` }, { workspace: '/' }, { envelope: 'other.json' }]) {
    t.equal((await viewer.post('/api/runs', { flow, ...more })).status, 400, 'no request names a file')
  }

  const closed = await serve({ dir: h.dir, port: 0 })
  t.teardown(closed.close)
  t.match((await clientOf(closed.url).post('/api/runs', { flow })).body.error.message, /with --flows DIR/)
  t.strictSame(fs.readdirSync(path.join(h.dir, 'runs')), before)
})
