import fs from 'node:fs'
import path from 'node:path'
import { step } from 'stepbook'
import t from 'tap'
import { identityOf } from '#lib/run/store/process-identity.js'
import { statusOf } from '#lib/run/store/status.js'
import { harness, until } from '../support/run.js'

const flow = () => step('a', () => 1)
const claims = (folder) => fs.readdirSync(folder).filter((name) => name.startsWith('lock-'))

/** A crashed run whose lock names this owner, and was last touched this long ago. */
async function heldBy(t, changes, ageSeconds = 0) {
  const h = harness(t)
  await h.run(flow)
  await h.crashAfter()
  const file = path.join(h.folder, 'lock-0.json')
  fs.writeFileSync(file, JSON.stringify({ ...identityOf(process.pid), ...changes }))
  fs.utimesSync(file, Date.now() / 1000 - ageSeconds, Date.now() / 1000 - ageSeconds)
  return h
}

t.test('a live owner on this machine holds the run, however old its heartbeat', async (t) => {
  const h = await heldBy(t, {}, 9999)
  t.equal(statusOf(await h.records(), h.folder), 'running')
  await t.rejects(h.resume(flow), { code: 'locked', message: `held by process ${process.pid} on ` })
})

t.test('a lock clears at once if its pid now belongs to another process', async (t) => {
  const h = await heldBy(t, { started: 'another time' })
  t.equal(statusOf(await h.records(), h.folder), 'crashed')
  t.equal((await h.resume(flow)).status, 'completed')
  t.same(claims(h.folder), [])
})

t.test('a lock from another host clears by the age of its heartbeat', async (t) => {
  await t.rejects((await heldBy(t, { host: 'gpu-box' }, 5)).resume(flow), /on gpu-box/)
  t.equal((await (await heldBy(t, { host: 'gpu-box' }, 45)).resume(flow)).status, 'completed')
})

t.test('an owner whose run was taken over writes nothing more, and its flow sees nothing more', async (t) => {
  const h = harness(t)
  let finish
  const stale = h.run(async () => {
    await step('a', () => new Promise((resolve) => (finish = resolve)))
    t.fail('the stale flow went on')
  })
  await until(async () => finish && (await h.records('start')).length > 0)
  fs.rmSync(path.join(h.folder, claims(h.folder)[0]))
  t.equal((await h.resume(() => step('a', () => 'new owner'))).output, 'new owner')

  const before = fs.readFileSync(h.journal, 'utf8')
  finish('stale owner')
  await t.rejects(stale, { code: 'lock_lost' })
  t.equal(fs.readFileSync(h.journal, 'utf8'), before)
})

t.test('the id of an existing run, or one that is no folder name, is refused', async (t) => {
  const h = harness(t)
  await h.run(flow)
  await t.rejects(h.run(flow), { code: 'run_exists' })
  await t.rejects(h.run(flow, { id: '../escape' }), { code: 'bad_id' })
  t.equal((await h.records()).length, 3)
})
