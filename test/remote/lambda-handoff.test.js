import fs from 'node:fs'
import path from 'node:path'
import t from 'tap'
import { COMPLETED, HANDOFF, needsBox, RENT, rentedProject, STOPPED } from '../support/rented-project.js'
import { HOUR } from '../support/renter.js'
import { until, writeFiles } from '../support/run.js'

t.jobs = 2

t.test(
  '--spawn rents, runs, fetches and terminates, and max_usd pays only for the time used',
  needsBox(),
  async (t) => {
    const me = await rentedProject(t, { max_usd: 3 })
    const client = await me.running(RENT)
    const listed = await me.remote(['ps'])
    t.match(listed.stdout, /gpu_1x_a100_sxm4 +active +\$1\.29 .* watchdog\nBilling now: \$1\.29 an hour\.\n[^]*running/)
    me.skip(HOUR)
    me.open()
    const { code, json, stderr } = await client.done
    t.match([code, json], [0, { status: 'completed', output: { hasKey: false } }], stderr)
    t.same(await me.outcome(), COMPLETED)

    const [charge, refund] = (await me.handoffs()).map(({ usd }) => usd)
    t.equal(charge, 2.58)
    t.ok(json.spend.usd > 1.29 && json.spend.usd < 1.5 && Math.abs(charge + refund - json.spend.usd) < 1e-6)
    const [, runEnds] = /until (\S+) at most\. Ctrl-C/.exec(stderr)
    const early = Date.parse(me.cloud.instances[0].tags[1].value) - Date.parse(runEnds)
    t.ok(early > 0 && early <= 12 * 60_000, "the run's own deadline leaves time to fetch it")
    await until(() => !me.watchdog())
    t.notOk(me.written().includes(me.cloud.key))
  },
)

t.test('nothing is rented for a run that would be refused, or that cannot pay', needsBox(), async (t) => {
  const me = await rentedProject(t, { max_usd: 2 })
  t.match(await me.remote(RENT), {
    code: 2,
    stderr: /can cost \$2\.58, .* leaves \$2\.00\. --max-hours 1\.5 is the most/,
  })
  writeFiles(me.project.cwd, { 'new.txt': '' })
  t.match(await me.remote(RENT), { code: 2, stderr: /new\.txt/ })
  t.same(me.cloud.calls, ['types'])
})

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

t.test('a machine that vanishes under its run is reported, with the way to go on', needsBox(), async (t) => {
  const me = await rentedProject(t, { max_usd: 3 })
  const client = await me.running(RENT)
  await until(() => client.output.stderr.includes('Run a is on'))
  await me.cloud.destroy(me.cloud.instances[0])
  t.match(await client.done, { code: 1, stderr: /ended before run a could be brought home.*remote fetch a --override/ })
  t.match((await me.remote(['status', 'a', '--json'])).json, { status: 'lost', reason: /was rented, and has ended/ })
  const { target, spend } = (await me.remote(['fetch', 'a', '--override', 'preempted'])).json
  t.same([target, spend.usd < 0.5], [null, true])
})

t.test('a run is given up only by --discard or --force, and then goes on at another machine', needsBox(), async (t) => {
  const me = await rentedProject(t, { max_usd: 3 })
  const { cloud } = me
  const spawn = (name) => me.remote(['spawn', '--gpu', 'a100', '--max-hours', '2', '--name', name])
  await spawn('first')
  const handoff = await me.running([...HANDOFF, '--target', 'first'])
  await handoff.done

  const [here, elsewhere] = [path.join(me.project.cwd, '.stepbook'), path.join(me.home, 'moved')]
  fs.renameSync(here, elsewhere)
  t.match(await me.remote(['terminate', 'first']), { code: 1, stderr: /run a could not be brought home[^]*--discard/ })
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
})
