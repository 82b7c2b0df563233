import t from 'tap'
import { grantAt, policyOf, tighten } from '#lib/sandbox/policy.js'

const OPEN = policyOf('/work', {
  mode: 'preferred',
  network: true,
  gpu: true,
  env: ['A', 'B'],
  read: ['/data', '/work/tests'],
  write: ['/cache'],
  hide: ['/work/labels'],
  show: ['/work/certs'],
})

t.test('by default a sandbox is required, and has no network and no GPU', async (t) => {
  t.match(policyOf('/work', {}), { mode: 'required', network: false, gpu: false })
})

t.test('the most specific rule decides the access to a path', async (t) => {
  const files = ['/work/a', '/work/tests/a', '/data/a', '/cache', '/workshop']
  t.strictSame(
    files.map((file) => grantAt(OPEN, file)),
    ['write', 'read', 'read', 'write', undefined],
  )
})

t.test('a step can tighten every setting', async (t) => {
  const inner = {
    mode: 'required',
    network: false,
    gpu: false,
    env: ['A'],
    read: ['/data/train'],
    write: [],
    show: ['/work/certs/a.pem'],
  }
  const { policy, denied } = tighten(OPEN, { ...inner, hide: ['/work/notes'] })
  t.same(denied, [])
  t.same(policy, { ...OPEN, ...inner, read: ['/work/tests', '/data/train'], hide: ['/work/labels', '/work/notes'] })
})

t.test('a step cannot loosen any setting, and each attempt is reported', async (t) => {
  const closed = policyOf('/work', { read: ['/work/tests'] })
  const inner = {
    mode: 'off',
    network: true,
    gpu: true,
    env: ['A'],
    read: ['/data'],
    write: ['/work/tests'],
    show: ['/work/.env'],
  }
  t.same(tighten(closed, inner), {
    policy: closed,
    denied: ['mode off', 'network', 'gpu', 'env A', 'read /data', 'write /work/tests', 'show /work/.env'],
  })
})
