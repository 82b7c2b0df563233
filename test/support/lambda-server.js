import { randomBytes, randomInt } from 'node:crypto'
import { once } from 'node:events'
import http from 'node:http'
import net from 'node:net'
import { text } from 'node:stream/consumers'
import { parse } from 'yaml'
import { z } from 'zod'
import { newMark, ProcessTree } from '#lib/process/tree.js'
import { startSshd } from './sshd.js'

/** How many of the server's seconds make one of Lambda's. */
export const PACE = 0.01
export const JUPYTER_TOKEN = 'jupyter-token-of-an-instance'

const TYPES = [
  ['cpu_4x_general', 20, 0],
  ['gpu_1x_gh200', 50, 1, 'arm64'],
  ['gpu_1x_a10', 75, 1],
  ['gpu_1x_a100_sxm4', 129, 1],
  ['gpu_1x_h100_pcie', 249, 1],
  ['gpu_1x_h100_sxm5', 329, 1],
  ['gpu_8x_h100_sxm5', 2392, 8],
].map(([name, price_cents_per_hour, gpus, architecture = 'x86_64']) => ({
  name,
  description: name,
  gpu_description: name,
  price_cents_per_hour,
  specs: { vcpus: 30, memory_gib: 200, storage_gib: 512, gpus },
  architecture,
}))

const tagKey = z.string().regex(/^(?!lambda-ai-)[a-z][a-z0-9-:]{1,54}$/)
const BODIES = {
  launch: z.strictObject({
    region_name: z.string(),
    instance_type_name: z.string(),
    ssh_key_names: z.tuple([z.string()]),
    name: z.string().max(64).optional(),
    user_data: z.string().startsWith('#cloud-config\n').max(1e6).optional(),
    tags: z.array(z.strictObject({ key: tagKey, value: z.string().max(128) })).optional(),
  }),
  terminate: z.strictObject({ instance_ids: z.array(z.string()).min(1) }),
  addKey: z.strictObject({ name: z.string().min(1).max(64), public_key: z.string().min(1).max(4096) }),
}

const ROUTES = {
  'GET /instance-types': 'types',
  'GET /instances': 'list',
  'GET /instances/ID': 'get',
  'GET /ssh-keys': 'keys',
  'POST /ssh-keys': 'addKey',
  'POST /instance-operations/launch': 'launch',
  'POST /instance-operations/terminate': 'terminate',
}

/** An error of the API's, for a handler or a test's `before` or `after` to throw. */
export function failure(status, code, message = 'It failed.', headers = {}) {
  return { status, headers, body: JSON.stringify({ error: { code, message, request_id: 'r' } }) }
}

/** Thrown by `before`, the request is lost. Thrown by `after`, it takes effect and its reply is lost. */
export const CUT = { cut: true }

/**
 * Lambda Cloud's API on loopback, with its rate limits at `PACE`. Each instance has a loopback address of its own, and
 * there, on the API's port number, a real sshd made from its `user_data`. A test may set, at any time:
 *
 * - `before(call, body)` and `after(call, body)`: `call` is a name in `ROUTES`, or `ssh` for a connection
 * - `capacity`: the regions with room for each type, and `full`: regions that turn out to have none
 * - `boots`, `honoursHostKey` and `terminates`: whether instances do
 * - `unlistedFor`: how many requests for a new instance do not show it
 * - `boxEnv`: variables for an instance's sessions
 */
export async function startLambda() {
  const capacity = Object.fromEntries(TYPES.map(({ name }) => [name, ['us-east-1', 'us-west-1']]))
  const cloud = {
    ...{ key: `secret_${randomBytes(16).toString('hex')}`, keys: [], instances: [], calls: [], capacity, full: [] },
    ...{ boots: true, honoursHostKey: true, terminates: true, unlistedFor: 0, boxEnv: {} },
    billing: () => cloud.instances.filter(({ status }) => status !== 'terminated'),
    count: (call) => cloud.calls.filter((each) => each === call).length,
    add,
    destroy,
  }
  const lastAt = { any: -Infinity, launch: -Infinity }

  function add({ type = 'gpu_1x_a10', ...fields }) {
    const instance_type = TYPES.find(({ name }) => name === type)
    const instance = { id: randomBytes(16).toString('hex'), status: 'active', instance_type, unlistedFor: 0, ...fields }
    cloud.instances.push(instance)
    return instance
  }

  /** An instance is `active` a little before its sshd answers. */
  async function boot(instance, authorizedKeys) {
    instance.mark = newMark()
    const given = parse(instance.userData ?? '')?.ssh_keys?.ed25519_private
    const hostKey = cloud.honoursHostKey ? given : undefined
    instance.sshd = await startSshd(null, { hostKey, authorizedKeys, env: { ...cloud.boxEnv, [instance.mark]: 1 } })
    const ip = `127.${randomInt(1, 255)}.${randomInt(256)}.${randomInt(1, 255)}`
    let connections = 0
    instance.door = net.createServer(async (client) => {
      client.on('error', () => undefined)
      try {
        if (connections++ === 0) throw CUT
        await cloud.before?.('ssh', instance)
      } catch {
        return client.destroy()
      }
      const sshd = net.connect(instance.sshd.target.port, '127.0.0.1').on('error', () => client.destroy())
      client
        .on('close', () => sshd.destroy())
        .pipe(sshd)
        .pipe(client)
    })
    await once(instance.door.listen(cloud.port, ip), 'listening')
    if (instance.status === 'booting') Object.assign(instance, { status: 'active', ip })
  }

  /** Its processes and its disk go with it. */
  function destroy(instance) {
    instance.status = 'terminating'
    return (instance.destroyed ??= (async () => {
      await instance.booted
      instance.door?.close()
      if (instance.mark) await new ProcessTree(instance.mark).end(0)
      await instance.sshd?.stop()
      instance.status = 'terminated'
    })())
  }

  const isListed = (instance) => instance.status !== 'terminated' && instance.unlistedFor-- <= 0
  const unknown = (status) => failure(status, 'global/object-does-not-exist', 'It does not exist.')
  const find = (id) => cloud.instances.find((each) => each.id === id && isListed(each))
  const shown = ({ id, status, name, ip, instance_type, tags, region = 'us-east-1', ssh_key_names = [] }) => ({
    ...{ id, status, name, ip, instance_type, tags, region: { name: region }, ssh_key_names, file_system_names: [] },
    ...{ jupyter_token: JUPYTER_TOKEN, jupyter_url: `https://jupyter.invalid/?token=${JUPYTER_TOKEN}` },
  })

  const handlers = {
    types() {
      const regionsOf = ({ name }) => cloud.capacity[name].map((region) => ({ name: region, description: region }))
      const listingOf = (type) => ({ instance_type: type, regions_with_capacity_available: regionsOf(type) })
      return Object.fromEntries(TYPES.map((type) => [type.name, listingOf(type)]))
    },
    list: () => cloud.instances.filter(isListed).map(shown),
    get(_body, id) {
      const instance = find(id)
      if (!instance) throw unknown(404)
      return shown(instance)
    },
    keys: () => cloud.keys,
    addKey(key) {
      if (cloud.keys.some(({ name }) => name === key.name)) throw failure(400, 'global/invalid-parameters')
      cloud.keys.push({ id: randomBytes(16).toString('hex'), ...key })
      return cloud.keys.at(-1)
    },
    launch({ region_name: region, instance_type_name: type, ssh_key_names, name, tags, user_data: userData }) {
      const key = cloud.keys.find((each) => each.name === ssh_key_names[0])
      if (!key || !cloud.capacity[type]) throw unknown(400)
      if (!cloud.capacity[type].includes(region) || cloud.full.includes(region)) {
        throw failure(400, 'instance-operations/launch/insufficient-capacity')
      }
      const { unlistedFor } = cloud
      const instance = add({ status: 'booting', type, name, tags, region, ssh_key_names, userData, unlistedFor })
      if (cloud.boots) instance.booted = boot(instance, key.public_key)
      return { instance_ids: [instance.id] }
    },
    terminate({ instance_ids }) {
      const instances = instance_ids.map(find)
      if (instances.includes(undefined)) throw unknown(404)
      if (cloud.terminates) for (const instance of instances) void destroy(instance)
      return { terminated_instances: instances.map(shown) }
    },
  }

  function limit(kind, seconds) {
    const wait = lastAt[kind] + seconds - performance.now() / 1000 / PACE
    if (wait > 0) throw failure(429, 'global/rate-limited', 'Too many requests.', { 'retry-after': Math.ceil(wait) })
    lastAt[kind] = performance.now() / 1000 / PACE
  }

  async function answer(request) {
    const raw = await text(request)
    if (!request.headers['user-agent']?.startsWith('stepbook/')) throw { status: 403, body: 'error code: 1010' }
    if (request.headers.authorization !== `Bearer ${cloud.key}`) throw failure(401, 'global/invalid-api-key')
    const [, path, id] = /^\/api\/v1(\/instances\/(\w+)$|.*)/.exec(request.url) ?? []
    const call = ROUTES[`${request.method} ${id ? '/instances/ID' : path}`]
    if (!call) throw failure(404, 'global/not-found')
    limit('any', 0.9)
    if (call === 'launch') limit('launch', 12)
    const body = BODIES[call]?.safeParse(request.headers['content-type'] === 'application/json' && JSON.parse(raw))
    if (body?.error) throw failure(400, 'global/invalid-parameters', body.error.message)
    cloud.calls.push(call)
    await cloud.before?.(call, body?.data)
    const data = handlers[call](body?.data, id)
    const reply = { status: 200, body: JSON.stringify({ data }) }
    await cloud.after?.(call, body?.data)
    return reply
  }

  const server = http.createServer(async (request, response) => {
    const reply = await answer(request).catch((thrown) => (thrown.code === 'ECONNRESET' ? CUT : thrown))
    if (reply instanceof Error) throw reply
    if (reply.cut) response.destroy()
    else response.writeHead(reply.status, reply.headers).end(reply.body)
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  cloud.port = server.address().port
  cloud.url = `http://127.0.0.1:${cloud.port}/api/v1`
  cloud.stop = async () => {
    server.close().closeAllConnections()
    await Promise.all(cloud.instances.map(destroy))
  }
  return cloud
}
