import fs from 'node:fs'
import path from 'node:path'
import t from 'tap'
import { HANDOFF, needsBox, RENT, rentedProject, STOPPED } from '../support/rented-project.js'
import { until } from '../support/run.js'

t.jobs = 2

t.test('a set-up that fails terminates the machine', needsBox(), async (t) => {
  const me = await rentedProject(t)
  const { code, stderr } = await me.remote([...RENT, '--setup', 'exit 7'])
  t.match([code, stderr], [1, /\nNothing is left billing/])
  t.same([me.cloud.instances.length, me.cloud.billing()], [1, []])
})

t.test('Ctrl-C stops the run, brings it home and terminates', needsBox(), async (t) => {
  const me = await rentedProject(t)
  const client = await me.running(RENT)
  await me.killWatchdog()
  client.child.kill('SIGINT')
  t.equal((await client.done).code, 130)
  t.same(await me.outcome(), STOPPED)
})

t.test('a machine that vanishes under its run is reported, with the way to continue', needsBox(), async (t) => {
  const me = await rentedProject(t, { max_usd: 3 })
  const client = await me.running(RENT)
  await until(() => client.output.stderr.includes('Run a is on'))
  await me.cloud.destroy(me.cloud.instances[0])
  t.match(await client.done, { code: 1, stderr: /ended before run a could be fetched.*remote fetch a --override/ })
  t.match((await me.remote(['status', 'a', '--json'])).json, { status: 'lost', reason: /was rented, and has ended/ })
  const { target, spend } = (await me.remote(['fetch', 'a', '--override', 'preempted'])).json
  t.same([target, spend.usd < 0.5], [null, true])
})

t.test(
  'a run is given up only by --discard or --force, and then continues at another machine',
  needsBox(),
  async (t) => {
    const me = await rentedProject(t, { max_usd: 3 })
    const { cloud } = me
    const spawn = (name) => me.remote(['spawn', '--gpu', 'a100', '--max-hours', '2', '--name', name])
    await spawn('first')
    const handoff = await me.running([...HANDOFF, '--target', 'first'])
    await handoff.done

    const [here, elsewhere] = [path.join(me.project.cwd, '.stepbook'), path.join(me.home, 'moved')]
    fs.renameSync(here, elsewhere)
    t.match(await me.remote(['terminate', 'first']), {
      code: 1,
      stderr: /run a could not be fetched[^]*--discard/,
    })
    t.equal(cloud.count('terminate'), 0, 'a project that was moved still has a run there')
    fs.renameSync(elsewhere, here)
    t.equal((await me.remote(['terminate', 'first', '--discard'])).code, 0)
    t.same([cloud.billing(), (await me.handoffs()).length], [[], 1])

    await spawn('second')
    const resume = ['resume', 'a', '--target', 'second']
    t.match(await me.remote(resume), { code: 2, stderr: /--override REASON/ })
    const resumed = await me.remote([...resume, '--override', 'discarded'])
    t.equal(resumed.code, 0, resumed.stderr)
    const [, refund, charge] = (await me.handoffs()).map(({ usd }) => usd)
    t.ok(refund < -2 && charge > 2, 'max_usd has room for the second machine only since the first is refunded')

    t.match(await me.remote(['remove', 'second', '--force']), { code: 0, stderr: /no longer has a watchdog[^]*: a\./ })
    await until(() => !me.watchdog())
    t.same(cloud.billing(), [cloud.instances[1]])
  },
)
