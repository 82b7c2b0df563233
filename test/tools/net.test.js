import { once } from 'node:events'
import http from 'node:http'
import { gzipSync } from 'node:zlib'
import { net } from 'stepbook/tools'
import t from 'tap'
import { isListed, parseHost } from '#lib/tools/hosts.js'
import { setEnv, toolRun } from '../support/tools.js'

setEnv(t, { http_proxy: undefined, HTTP_PROXY: undefined, https_proxy: undefined, HTTPS_PROXY: undefined })

/** A loopback server that records the paths requested. */
async function serve(t, routes) {
  const asked = []
  const server = http.createServer(({ url }, response) => {
    asked.push(url)
    routes[url](response)
  })
  t.teardown(() => server.close().closeAllConnections())
  await once(server.listen(0, '127.0.0.1'), 'listening')
  return { host: `127.0.0.1:${server.address().port}`, asked }
}

const redirect = (location) => (response) => response.writeHead(302, { location }).end()

function fetchAll(t, host, inputs, options) {
  const tool = net.fetch({ hosts: [host], ...options })
  return toolRun(
    t,
    inputs.map((input) => [tool, typeof input === 'string' ? { url: `http://${host}${input}` } : input]),
  ).play()
}

t.test('net.fetch returns the status and the text, in its charset, through redirects on listed hosts', async (t) => {
  const { host } = await serve(t, {
    '/old': redirect('/new'),
    '/new': (response) => response.setHeader('content-type', 'text/plain; charset=latin1').end('café', 'latin1'),
    '/gone': (response) => response.writeHead(404).end('no such page'),
    '/image': (response) => response.setHeader('content-type', 'image/png').end(Buffer.from([137, 0])),
    '/loop': redirect('/loop'),
  })
  const results = await fetchAll(t, host, ['/old', '/gone', '/image', '/loop'])
  t.match(results, ['HTTP 200\ncafé', 'HTTP 404\nno such page', 'is binary (image/png)', 'redirects more than 5 times'])
})

t.test('a host that is not listed gets no request, directly or by a redirect', async (t) => {
  const other = await serve(t, {})
  const { host } = await serve(t, { '/out': redirect(`http://${other.host}/`) })
  const results = await fetchAll(t, host, [
    '/out',
    { url: `http://${other.host}/` },
    { url: `http://${host}@${other.host}/` },
  ])
  t.match(results, [/^host_refused: the redirect/, /^host_refused/, /^host_refused/])
  t.same(other.asked, [])
})

t.test('a reply is bounded in size once decompressed, and in time', async (t) => {
  const { host } = await serve(t, {
    '/bomb': (response) => response.setHeader('content-encoding', 'gzip').write(gzipSync('x'.repeat(1_000_000))),
    '/slow': (response) => response.write('never ends'),
  })
  t.match(await fetchAll(t, host, ['/bomb'], { maxBytes: 100 }), [/^HTTP 200\nx{100}\n\[The rest is not fetched/])
  t.match(await fetchAll(t, host, ['/slow'], { timeoutSeconds: 0.3 }), [/^timeout/])
})

t.test('a long reply comes in pages', async (t) => {
  const { host } = await serve(t, { '/': (response) => response.end(`${'x'.repeat(19_000)}the end`) })
  const results = await fetchAll(t, host, ['/', { url: `http://${host}/`, offset: 19_000 }])
  t.match(results, [/x\n\[.*call again with offset 19000\.\]$/, /^HTTP 200\nthe end$/])
})

t.test('a listed host matches only its own name and port', async (t) => {
  const hosts = ['Docs.example', '*.wiki.example', 'api.example:8443'].map(parseHost)
  const listed = [
    'https://docs.example/a',
    'http://DOCS.example:80',
    'https://en.wiki.example',
    'https://api.example:8443',
  ]
  const unlisted = [
    'https://docs.example:8443',
    'https://docs.example.evil.example',
    'https://a.docs.example',
    'https://evilwiki.example',
    'https://api.example',
    'ftp://docs.example',
  ]
  t.same(
    [...listed, ...unlisted].filter((url) => isListed(new URL(url), hosts)),
    listed,
  )
  t.throws(() => net.fetch({ hosts: ['https://docs.example'] }), { code: 'bad_option', message: /no scheme or path/ })
})

t.test('a page may name its own charset, and a reply that breaks off says so', async (t) => {
  const { host } = await serve(t, {
    '/old': (response) => response.setHeader('content-type', 'text/html').end('<meta charset="latin1">café', 'latin1'),
    '/cut': (response) => response.writeHead(200, { 'content-length': 9 }).write('a', () => response.destroy()),
  })
  t.match(await fetchAll(t, host, ['/old', '/cut']), ['>café', `fetch_failed: ${host} could not be fetched`])
})

t.test(
  'a proxy may be given with no scheme, and one that is not a URL is an error that does not quote it',
  async (t) => {
    const { host } = await serve(t, {})
    const proxy = await serve(t, { [`http://${host}/`]: (response) => response.end('proxied') })
    setEnv(t, { http_proxy: proxy.host, no_proxy: '' })
    t.same(await fetchAll(t, host, ['/']), ['HTTP 200\nproxied'])
    process.env.http_proxy = 'me:PLANTED@no such host'
    t.match(await fetchAll(t, host, ['/']), [/^bad_proxy(?!.*PLANTED)/])
  },
)
