import t from 'tap'
import { COMPLETED, PROGRAMS, RENT, rentedProject, STOPPED } from '../support/rented-project.js'
import { HOUR } from '../support/renter.js'
import { until, writeFiles } from '../support/run.js'

t.jobs = 2
t.setTimeout(600_000)

t.test('--spawn rents, runs, fetches and terminates, and max_usd pays only for the time used', PROGRAMS, async (t) => {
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
  t.notOk(me.written().includes(me.cloud.key))
})

t.test('nothing is rented for a run that would be refused, or that cannot pay', PROGRAMS, async (t) => {
  const me = await rentedProject(t, { max_usd: 2 })
  t.match(await me.remote(RENT), {
    code: 2,
    stderr: /can cost \$2\.58, .* leaves \$2\.00\. --max-hours 1\.5 is the most/,
  })
  writeFiles(me.project.cwd, { 'new.txt': '' })
  t.match(await me.remote(RENT), { code: 2, stderr: /new\.txt/ })
  t.same(me.cloud.calls, ['types'])
})

t.test('a set-up that fails terminates the machine', PROGRAMS, async (t) => {
  const me = await rentedProject(t)
  const { code, stderr } = await me.remote([...RENT, '--setup', 'exit 7'])
  t.match([code, stderr], [1, /\nNothing is left billing/])
  t.same([me.cloud.instances.length, me.cloud.billing()], [1, []])
})

t.test('Ctrl-C stops the run, brings it home and terminates', PROGRAMS, async (t) => {
  const me = await rentedProject(t)
  const client = await me.running(RENT)
  await me.killWatchdog()
  client.child.kill('SIGINT')
  t.equal((await client.done).code, 130)
  t.same(await me.outcome(), STOPPED)
})

t.test('a machine that vanishes under its run is reported, with the way to go on', PROGRAMS, async (t) => {
  const me = await rentedProject(t, { max_usd: 3 })
  const client = await me.running(RENT)
  await until(() => client.output.stderr.includes('Run a is on'))
  await me.cloud.destroy(me.cloud.instances[0])
  t.match(await client.done, { code: 1, stderr: /ended before run a could be brought home.*remote fetch a --override/ })
  t.match((await me.remote(['status', 'a', '--json'])).json, { status: 'lost', reason: /was rented, and has ended/ })
  const { target, spend } = (await me.remote(['fetch', 'a', '--override', 'preempted'])).json
  t.same([target, spend.usd < 0.5], [null, true])
})
