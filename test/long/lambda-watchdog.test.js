import fs from 'node:fs'
import path from 'node:path'
import t from 'tap'
import { Lock } from '#lib/run/store/lock.js'
import { CUT } from '../support/lambda-server.js'
import { COMPLETED, HANDOFF, needsBox, RENT, rentedProject, STOPPED } from '../support/rented-project.js'
import { HOUR } from '../support/renter.js'
import { until } from '../support/run.js'

t.jobs = 2

t.test('if the client is killed while it sets up, the watchdog terminates', needsBox(), async (t) => {
  const me = await rentedProject(t)
  const client = me.start([...RENT, '--setup', 'echo halfway; sleep 600'])
  await until(() => client.output.stderr.includes('  halfway'))
  client.child.kill('SIGKILL')
  await until(() => !me.watchdog())
  t.same([me.cloud.instances.length, me.cloud.billing()], [1, []])
})

for (const [when, act, expected] of [
  ['the run has finished', (me) => me.open(), COMPLETED],
  ['the deadline is near', (me) => me.skip(1.8 * HOUR), STOPPED],
]) {
  t.test(`if the client is killed, the watchdog fetches and terminates once ${when}`, needsBox(), async (t) => {
    const me = await rentedProject(t)
    const client = await me.running(RENT)
    client.child.kill('SIGKILL')
    // Two polls by the watchdog show that it has seen the run going, and has left it alone.
    const polls = me.cloud.count('get')
    await until(() => me.cloud.count('get') > polls + 2)
    t.equal(me.cloud.count('terminate'), 0)
    act(me)
    await until(() => !me.watchdog())
    t.same(await me.outcome(), expected)
  })
}

t.test(
  'a fetch that is stuck does not keep a machine past its deadline while a laptop sleeps',
  needsBox(),
  async (t) => {
    const me = await rentedProject(t)
    const client = await me.running(RENT)
    client.child.kill('SIGKILL')
    await client.done
    const lock = await Lock.acquire(path.join(me.project.cwd, '.stepbook/runs/a'))
    t.teardown(() => lock.release())
    me.open()
    await until(() => fs.readFileSync(path.join(me.folder(), 'watchdog.log'), 'utf8').includes('Fetching run a'))
    t.equal(me.cloud.count('terminate'), 0)
    me.skip(3 * HOUR)
    await until(() => !me.watchdog())
    t.same(me.cloud.billing(), [])
  },
)

t.test('after a reboot, reap saves the results of an overdue machine before it terminates', needsBox(), async (t) => {
  const me = await rentedProject(t)
  const client = await me.running(RENT)
  await me.killWatchdog()
  client.child.kill('SIGKILL')
  await client.done
  me.skip(3 * HOUR)
  t.match(await me.remote(['reap']), { code: 0, stderr: /its deadline has come/ })
  t.same(await me.outcome(), STOPPED)
})

t.test(
  'a machine that was spawned charges its runs, and waits for their results until its deadline',
  needsBox(),
  async (t) => {
    const me = await rentedProject(t, { max_usd: 2 })
    const { cloud } = me
    await me.remote(['spawn', '--gpu', 'a100', '--max-hours', '4', '--name', 'box'])
    t.match(await me.remote([...HANDOFF, '--target', 'box']), { code: 2, stderr: /--max-hours 1\.5 is the most/ })
    await (
      await me.running([...HANDOFF, '--target', 'box', '--max-hours', '1.5'])
    ).done
    t.match(await me.handoffs(), [{ usd: 1.94 }])
    me.skip(2 * HOUR)
    t.match(await me.remote(['resume', 'a']), { code: 2, stderr: /time on box is used up/ })

    cloud.before = (call) => {
      if (call === 'ssh') throw CUT
    }
    t.match(await me.remote(['terminate', 'box']), { code: 1, stderr: /still billing \$1\.29 an hour.*--discard/ })
    t.equal(cloud.count('terminate'), 0)
    me.skip(2 * HOUR)
    await until(() => !me.watchdog())
    t.same(cloud.billing(), [])
    t.match(fs.readFileSync(path.join(me.folder(), 'watchdog.log'), 'utf8'), /run a could not be fetched/)
  },
)
