import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import os from 'node:os'
import path from 'node:path'
import t from 'tap'
import { spawnMachine } from '#lib/api/remote.js'
import { Host } from '#lib/remote/rpc/index.js'
import { COMPLETED, needsBox, RENT, rentedProject } from '../../../support/rented-project.js'
import { renter } from '../../../support/renter.js'
import { writePrograms } from '../../../support/scripts.js'

const X86 = {
  platform: 'Linux x86_64',
  build: 'node-v22.22.0-linux-x64',
  sha256: 'c33c39ed9c80deddde77c960d00119918b9e352426fd604ba41638d6526a4744',
}
const ARM = {
  platform: 'Linux aarch64',
  build: 'node-v22.22.0-linux-arm64',
  sha256: '25ba95dfb96871fa2ef977f11f95ea90818c8fa15c0f2110771db08d4ba423be',
}
const [SAME, OTHER] = os.arch() === 'arm64' ? [ARM, X86] : [X86, ARM]
const urlOf = ({ build }) => `https://nodejs.org/dist/v22.22.0/${build}.tar.gz`

/**
 * Gives a renter's instances this platform, too old a Node, and a curl that copies an archive made here. Their
 * sha256sum takes that for the official one, unless it is to be `forged`. Returns a function that lists what curl was
 * asked for.
 */
function image({ home }, { platform, build, sha256 }, { forged = false, hasNode = false } = {}) {
  const at = (name) => path.join(home, name)
  writePrograms(at(build), { node: `: > ${at('ran')}; exec ${process.execPath} "$@"` })
  execFileSync('tar', ['-czf', 'node.tgz', build], { cwd: home })
  fs.writeFileSync(at('urls'), '')
  writePrograms(home, {
    uname: `case $1 in -s) echo Linux ;; *) echo ${platform.split(' ')[1]} ;; esac`,
    curl: `while [ "$1" != -o ]; do shift; done; echo "$3" >> ${at('urls')}; cp ${at('node.tgz')} "$2"`,
    ...(!hasNode && { node: 'exit 1' }),
    ...(!forged && { sha256sum: `cmp -s - ${at('node.tgz')} && echo '${sha256}  -'` }),
  })
  return () => fs.readFileSync(at('urls'), 'utf8').split('\n').filter(Boolean)
}

async function rented(t, ...settings) {
  const me = await renter(t)
  me.become()
  const downloads = image(me, ...settings)
  const { target } = await spawnMachine({ gpu: 'a100', maxHours: 1 })
  const open = async (fields) => (await Host.open({ ...target, ...fields }, {})).close()
  return { home: me.home, downloads, open }
}

t.test('a run completes on a rental of another platform, which downloads Node once', needsBox(), async (t) => {
  const me = await rentedProject(t)
  const downloads = image(me, OTHER)
  me.open()
  const { code, stderr } = await me.remote(RENT)
  t.equal(code, 0, stderr)
  t.same(await me.outcome(), COMPLETED)
  t.same(downloads(), [urlOf(OTHER)])
})

t.test('a download with another digest is never run, and the machine is terminated', needsBox(), async (t) => {
  const me = await rentedProject(t)
  image(me, OTHER, { forged: true })
  const { code, stderr } = await me.remote(RENT)
  t.not(code, 0)
  t.match(stderr, new RegExp(`could not install Node from .* its SHA-256 is \\w{64}, not ${OTHER.sha256}`))
  t.same([fs.existsSync(path.join(me.home, 'ran')), me.cloud.billing()], [false, []])
})

t.test('a rental of another platform that has Node downloads nothing', needsBox(), async (t) => {
  const { open, downloads } = await rented(t, OTHER, { hasNode: true })
  await open()
  t.same(downloads(), [])
})

t.test('a host that is not rented downloads nothing', needsBox(), async (t) => {
  const { open, downloads } = await rented(t, OTHER)
  await t.rejects(open({ rental: undefined }), { code: 'unfit_box', message: /Install Node there/ })
  t.same(downloads(), [])
})

const onLinux = () => (os.type() === 'Linux' ? needsBox() : { skip: 'no rental has this platform' })

t.test("a rental of the same platform gets this machine's Node, unless that cannot run there", onLinux(), async (t) => {
  const { home, open, downloads } = await rented(t, SAME)
  const { execPath } = process
  t.teardown(() => (process.execPath = execPath))

  process.execPath = `${writePrograms(`${home}/portable`, { node: `exec ${execPath} "$@"` })}/node`
  await open({ root: 'first' })
  t.same(downloads(), [])

  process.execPath = `${writePrograms(`${home}/linked`, { node: 'echo no libnode.so >&2; exit 127' })}/node`
  await open({ root: 'second' })
  t.same(downloads(), [urlOf(SAME)])
})
