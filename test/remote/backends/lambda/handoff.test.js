import t from 'tap'
import { COMPLETED, needsBox, RENT, rentedProject } from '../../../support/rented-project.js'
import { HOUR } from '../../../support/renter.js'
import { until, writeFiles } from '../../../support/run.js'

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
