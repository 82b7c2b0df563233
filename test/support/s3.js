import { spawn } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import http from 'node:http'
import os from 'node:os'
import path from 'node:path'
import { buffer } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { AwsClient } from 'aws4fetch'
import { freePorts } from './ports.js'

const KEYS = { accessKeyId: 'stepbook-test-key', secretAccessKey: 'stepbook-test-secret-0123456789' }
const PORTS = ['s3', 'master', 'volume', 'filer'].flatMap((server) => [`${server}.port`, `${server}.port.grpc`])

/**
 * Starts SeaweedFS on loopback with one bucket, until the test ends. Returns the `url` of a mirror, the `env`
 * that reaches it, its `port` and its `pid`. It holds writes back for its first 15 seconds or so, while it warms up, so
 * start it early and share it in a file.
 */
export async function startS3(t) {
  const home = fs.mkdtempSync(path.join(os.tmpdir(), 'stepbook-s3-'))
  const credentials = [{ accessKey: KEYS.accessKeyId, secretKey: KEYS.secretAccessKey }]
  const identities = [{ name: 'tests', credentials, actions: ['Admin', 'Read', 'Write', 'List'] }]
  fs.writeFileSync(path.join(home, 's3.json'), JSON.stringify({ identities }))

  const ports = await freePorts(PORTS.length)
  const flags = {
    ...Object.fromEntries(PORTS.map((name, index) => [name, ports[index]])),
    dir: home,
    ip: '127.0.0.1',
    'ip.bind': '127.0.0.1',
    'master.telemetry': false,
    'master.peers': 'none',
    'master.volumeSizeLimitMB': 1024,
    'volume.max': 32,
    'volume.minFreeSpace': '10MiB',
    'filer.localSocket': 'filer.sock',
    s3: true,
    's3.config': 's3.json',
    's3.iam': false,
    's3.localSocket': 's3.sock',
    's3.port.iceberg': 0,
  }
  const log = fs.openSync(path.join(home, 'log'), 'w')
  const weed = spawn('weed', ['server', ...Object.entries(flags).map(([name, value]) => `-${name}=${value}`)], {
    cwd: home,
    env: { PATH: process.env.PATH, HOME: home, TMPDIR: home },
    stdio: ['ignore', log, log],
  })
  fs.closeSync(log)
  await once(weed, 'spawn')
  const exited = once(weed, 'exit')
  // Asked politely, it takes many seconds to stop.
  const kill = () => weed.kill('SIGKILL')
  process.once('exit', kill)
  // tap runs the teardown of a whole file only once nothing keeps the process alive.
  weed.unref()
  t.teardown(async () => {
    weed.ref()
    kill()
    await exited
    process.off('exit', kill)
    fs.rmSync(home, { recursive: true, force: true })
    // No flag moves these sockets.
    PORTS.forEach((name, index) => {
      fs.rmSync(`/tmp/seaweedfs-${name.split('.')[0]}-grpc-${ports[index]}.sock`, { force: true })
    })
  })

  const [port] = ports
  const endpoint = `http://127.0.0.1:${port}`
  const client = new AwsClient({ ...KEYS, service: 's3', region: 'us-east-1', retries: 0 })
  for (const [key, body] of [['runs'], ['runs/ready', 'ready']]) {
    const put = async () => {
      const response = await client.fetch(`${endpoint}/${key}`, { method: 'PUT', body })
      await response.arrayBuffer()
      return response.ok || response.status === 409
    }
    while (!(await put().catch(() => false))) {
      if (weed.exitCode !== null || weed.signalCode !== null) {
        throw new Error(`SeaweedFS stopped:\n${fs.readFileSync(path.join(home, 'log'), 'utf8').slice(-2000)}`)
      }
      await sleep(100)
    }
  }
  const env = {
    AWS_ACCESS_KEY_ID: KEYS.accessKeyId,
    AWS_SECRET_ACCESS_KEY: KEYS.secretAccessKey,
    AWS_REGION: 'us-east-1',
    AWS_ENDPOINT_URL_S3: endpoint,
  }
  return { url: 's3://runs/mirror', env, port, pid: weed.pid }
}

/**
 * Stands between a client and the store. `handle(request, forward)` returns the answer, as `{ status, headers, body }`,
 * or nothing to cut the connection. Returns the `url` and `env` that lead through it, and the `requests` so far.
 */
export async function relayTo(t, s3, handle = (request, forward) => forward()) {
  const requests = []
  const server = http.createServer(async (incoming, outgoing) => {
    const { method, url, headers } = incoming
    const body = await buffer(incoming).catch(() => undefined)
    if (!body) return
    const request = { method, url, headers, body }
    requests.push(request)
    const forward = async () => {
      const options = { host: '127.0.0.1', port: s3.port, agent: false, method, path: url, headers }
      const [response] = await once(http.request(options).end(body), 'response')
      return { status: response.statusCode, headers: response.headers, body: await buffer(response) }
    }
    const answer = await handle(request, forward)
    if (answer) outgoing.writeHead(answer.status, answer.headers).end(answer.body)
    else outgoing.destroy()
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  t.teardown(() => server.close().closeAllConnections())
  const env = { ...s3.env, AWS_ENDPOINT_URL_S3: `http://127.0.0.1:${server.address().port}` }
  return { url: s3.url, env, requests }
}
