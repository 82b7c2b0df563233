import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import fs from 'node:fs'
import { needs } from '../../test/support/programs.js'
import { laptop, startBox } from '../../test/support/remote.js'
import { writeFiles } from '../../test/support/run.js'
import { cuttableProxy } from '../../test/support/sshd.js'
import { single, skipped, under } from '../harness/table.js'

const FILES = 2000
const FILE_BYTES = 100_000

export const handoff = {
  title: 'Handing off a 200 MB repository twice, with one line changed in between',

  async measure() {
    const { skip } = needs('git', 'ssh-keygen')
    if (skip) return [skipped('All that was sent, KB', skip)]
    const cleanUps = []
    try {
      return await twice({ teardown: (cleanUp) => cleanUps.unshift(cleanUp) })
    } finally {
      for (const cleanUp of cleanUps) await cleanUp()
    }
  },
}

/** The bytes are counted on the wire, so they hold the SSH handshake and the journal besides the repository's data. */
async function twice(t) {
  const box = await startBox(t)
  const proxy = await cuttableProxy(t, box.target.port)
  const flow = (version) => `export default () => ${version}\n`
  const p = laptop(t, { 'flow.ts': flow(1) }, { box: { ...box.target, port: proxy.port } })
  for (let index = 0; index < FILES; index++) {
    fs.mkdirSync(`${p.cwd}/data/${index % 40}`, { recursive: true })
    fs.writeFileSync(`${p.cwd}/data/${index % 40}/${index}`, randomBytes(FILE_BYTES))
  }
  execFileSync('git', ['-c', 'core.compression=0', 'add', '--all'], { cwd: p.cwd })

  const send = async (version) => {
    writeFiles(p.cwd, { 'flow.ts': flow(version) })
    p.git('commit', '--all', '--quiet', '--message', `Version ${version}`)
    const [sent, began] = [proxy.sent, performance.now()]
    await p.handOff(`run-${version}`)
    const cost = { bytes: proxy.sent - sent, seconds: (performance.now() - began) / 1000 }
    assert.equal((await p.ended(`run-${version}`)).output, version)
    return cost
  }
  const [first, second] = [await send(1), await send(2)]
  return [
    single('First: all that was sent, MB', first.bytes / 1e6),
    single('First: until it runs, seconds', first.seconds),
    single('Second: all that was sent, KB', second.bytes / 1e3, under(100)),
    single('Second: until it runs, seconds', second.seconds),
  ]
}
