import fs from 'node:fs'
import os from 'node:os'
import path from 'node:path'
import t from 'tap'
import { listBills, listTargets, reapMachines, runOnRental, spawnMachine, terminateMachine } from '#lib/api/remote.js'
import { Lambda } from '#lib/remote/backends/lambda/api.js'
import { costOf } from '#lib/remote/backends/lambda/cost.js'
import { loginKey, registerKey } from '#lib/remote/backends/lambda/keys.js'
import { chooseOffer } from '#lib/remote/backends/lambda/offers.js'
import { connect } from '#lib/remote/ssh/connect.js'
import { CUT, failure, JUPYTER_TOKEN } from '../../../support/lambda-server.js'
import { needs } from '../../../support/programs.js'
import { HOUR, renter } from '../../../support/renter.js'
import { until } from '../../../support/run.js'

const ORDER = { gpu: 'a100', maxHours: 2, name: 'box' }
const BAD_GATEWAY = { status: 502, body: '<html>Bad gateway</html>' }

async function user(t) {
  const me = await renter(t)
  me.become()
  return me
}

/** A hook that throws this at the first few requests of one kind. */
function failing(kind, times, thrown) {
  return (call) => {
    if (call === kind && times-- > 0) throw thrown
  }
}

t.test('a GPU is matched to the cheapest type that has room', async (t) => {
  const { cloud } = await user(t)
  const choose = async (gpu) => chooseOffer(await new Lambda().listings(), gpu).type
  t.equal(await choose('cheapest'), 'gpu_1x_a10', 'neither the CPU machine nor the ARM one')
  t.equal(await choose('A100'), 'gpu_1x_a100_sxm4')
  t.equal(await choose('a10'), 'gpu_1x_a10')
  t.equal(await choose('gh200'), 'gpu_1x_gh200')
  t.equal(await choose('h100'), 'gpu_1x_h100_pcie')
  cloud.capacity.gpu_1x_h100_pcie = []
  t.equal(await choose('h100'), 'gpu_1x_h100_sxm5')
  cloud.capacity.gpu_1x_h100_sxm5 = []
  await t.rejects(
    choose('h100'),
    { code: 'no_capacity', message: /gpu_8x_h100_sxm5 \(\$23.92\/h\)/ },
    'never eight for one',
  )
  t.equal(await choose('gpu_8x_h100_sxm5'), 'gpu_8x_h100_sxm5')
  await t.rejects(choose('h1000'), { code: 'unknown_gpu', message: /Did you mean "h100"/ })
  t.same([costOf(1.29, 2 * HOUR * 1000), costOf(1.29, 61_000), costOf(1.1, HOUR * 1000)], [2.58, 0.05, 1.1])
})

t.test('bad settings are refused before anything is rented', async (t) => {
  const me = await user(t)
  const refused = async (env, order, expected) => {
    me.become(env)
    await t.rejects(spawnMachine({ ...ORDER, ...order }), expected)
  }
  for (const maxHours of [0, NaN, Infinity]) await refused({}, { maxHours }, { code: 'usage' })
  await refused({}, { selfterminate: true }, { code: 'bad_option', message: /Did you mean "selfTerminate"/ })
  await t.rejects(runOnRental({ gpu: 'a100', maxHour: 2 }), { code: 'bad_option', message: /mean "maxHours"/ })
  await refused({}, { name: '../box' }, { code: 'bad_target' })
  await refused({ LAMBDA_API_KEY: ' ' }, {}, { code: 'no_key' })
  await refused({ LAMBDA_API_KEY: 'another-key' }, {}, { message: /HTTP 401.*Check LAMBDA_API_KEY/ })
  await refused({ LAMBDA_API_URL: me.cloud.url.replace('http', 'ftp') }, {}, { code: 'bad_setting' })
  await refused({ LAMBDA_API_PACE: 'fast' }, {}, { code: 'bad_setting' })
  t.same(me.cloud.calls, [])
})

t.test("a key is found by its content, and another machine's is left alone", async (t) => {
  const { cloud, home } = await user(t)
  const [mine, theirs] = ['mine', 'theirs'].map((name) => loginKey(path.join(home, name)))
  t.equal(loginKey(path.join(home, 'mine')), mine)
  const taken = { id: '1', name: `stepbook-${os.hostname().split('.')[0]}`.slice(0, 48), public_key: theirs }
  cloud.keys.push({ ...taken })
  cloud.after = failing('addKey', 1, CUT)
  const name = await registerKey(new Lambda(), mine)
  t.match(cloud.keys, [taken, { name, public_key: mine }])
  t.not(name, taken.name)

  Object.assign(cloud.keys[1], { name: 'renamed', public_key: `${mine} with a comment\n` })
  t.equal(await registerKey(new Lambda(), mine), 'renamed')
  t.equal(cloud.keys.length, 2)
})

t.test(
  'a machine is rented, pinned, listed and terminated, through a bad day at Lambda',
  needs('/usr/sbin/sshd'),
  async (t) => {
    const me = await user(t)
    const { cloud } = me
    const notes = []
    const hooks = [
      failing('types', 2, BAD_GATEWAY),
      failing('launch', 2, failure(429, 'global/rate-limited', 'Slow down.', { 'retry-after': 20 })),
      failing('get', 9, failure(500, 'global/internal-error')),
      failing('terminate', 6, CUT),
    ]
    let atLaunch
    cloud.full = ['us-east-1']
    cloud.before = async (call) => {
      if (call === 'launch')
        atLaunch ??= { notes: notes.join('\n'), records: await me.records(), watchdog: me.watchdog() }
      for (const hook of hooks) hook(call)
    }
    const { target, deadline } = await spawnMachine({ ...ORDER, onNote: (note) => notes.push(note) })

    const [instance, ...others] = cloud.instances
    t.match([instance.region, instance.status, others], ['us-west-1', 'active', { length: 0 }])
    t.match(atLaunch.notes, /at \$1\.29 an hour until .*: at most \$2\.58\.\nGuard: a watchdog on this computer only/)
    t.ok(atLaunch.watchdog, 'the watchdog was on watch before the launch')
    t.match(atLaunch.records.at(-1), { type: 'start', once: true, input: { name: instance.name, tags: instance.tags } })
    t.match(instance.tags, [{ key: 'stepbook-rental' }, { key: 'stepbook-deadline', value: deadline }])
    t.same(listTargets(), [target])
    t.equal(target.hostKey, instance.sshd.target.hostKey)
    t.match(instance.userData, `ed25519_public: ${target.hostKey}\n`)
    ;(await connect(target)).close()

    await t.rejects(spawnMachine(ORDER), { code: 'target_exists' })
    t.match(await listBills(), [{ name: 'box', status: 'active', usd_per_hour: 1.29, deadline, guards: ['watchdog'] }])

    await terminateMachine('box')
    t.same([cloud.billing(), listTargets(), await listBills()], [[], [], []])
    await until(() => !me.watchdog())
    const secrets = [cloud.key, JUPYTER_TOKEN, instance.userData.split('\n')[7].trim()]
    for (const secret of secrets) t.notOk((me.written() + notes.join()).includes(secret))
  },
)

t.test('a launch whose answer is lost is looked up, and never sent again', needs('/usr/sbin/sshd'), async (t) => {
  const timers = t.capture(globalThis, 'setTimeout', setTimeout)
  /** No answer comes, and the request's half minute is up at once. */
  const hanging = (call) => {
    if (call !== 'launch') return
    const [timeOut] = timers().findLast(({ args }) => args[1] === 30_000).args
    timeOut()
    return new Promise(() => undefined)
  }
  const answers = [CUT, BAD_GATEWAY, { status: 200, body: '{"data":' }].map((thrown) => failing('launch', 1, thrown))
  for (const after of [...answers, hanging]) {
    const { cloud } = await user(t)
    Object.assign(cloud, { unlistedFor: 3, after, before: failing('list', 5, CUT) })
    const { instance } = await spawnMachine(ORDER)
    t.same([cloud.count('launch'), cloud.instances.map(({ id }) => id)], [1, [instance]])
    await terminateMachine(instance)
  }
})

t.test('an instance that appears after the search was given up is ended by the watchdog', async (t) => {
  const me = await user(t)
  const { cloud } = me
  Object.assign(cloud, { boots: false, unlistedFor: Infinity, after: failing('launch', 1, BAD_GATEWAY) })
  cloud.before = (call) => call === 'list' && cloud.count('list') === 2 && me.skip(600)
  await t.rejects(spawnMachine(ORDER), { code: 'launch_lost', message: /The watchdog keeps checking/ })
  t.match(await listBills(), [{ name: 'box', status: 'unconfirmed' }])
  cloud.instances[0].unlistedFor = 0
  await until(() => !me.watchdog())
  t.same([cloud.count('launch'), cloud.billing()], [1, []])
})

t.test('a launch that is declined rents nothing, and its complaint gives no key away', async (t) => {
  const me = await user(t)
  const { cloud } = me
  cloud.full = ['us-east-1', 'us-west-1']
  await t.rejects(spawnMachine(ORDER), { code: 'no_capacity', message: /us-east-1, us-west-1.*\nNothing was rented/ })

  let hostKey
  cloud.before = (call, body) => {
    if (call !== 'launch') return
    hostKey = body.user_data.split('\n')[5].trim()
    throw failure(400, 'global/invalid-parameters', `${cloud.key} sent ${body.user_data}`)
  }
  await t.rejects(spawnMachine(ORDER), { code: 'launch_refused', message: /masked LAMBDA_API_KEY[^]*masked host key/ })
  const journal = JSON.stringify(await me.records())
  t.same([cloud.count('launch'), journal.includes(hostKey), await listBills()], [3, false, []])
})

t.test('a machine that never boots is polled until the deadline, and terminated', async (t) => {
  const me = await user(t)
  const { cloud } = me
  cloud.boots = false
  cloud.before = (call) => call === 'get' && cloud.count('get') === 10 && me.skip(HOUR)
  await t.rejects(spawnMachine(ORDER), { code: 'never_booted', message: /still booting.*\nNothing is left billing/ })
  t.same([cloud.instances.length, cloud.billing(), listTargets()], [1, [], []])
})

t.test(
  'another host key is never accepted, unless the first one is to be trusted',
  needs('/usr/sbin/sshd'),
  async (t) => {
    const me = await user(t)
    const { cloud } = me
    let log
    cloud.honoursHostKey = false
    cloud.before = (call) => call === 'terminate' && (log ??= cloud.instances[0].sshd.log())
    const onNote = (note) => /another host key/.test(note) && me.skip(HOUR)
    await t.rejects(spawnMachine({ ...ORDER, onNote }), { code: 'host_key_mismatch', message: /--trust-first-key/ })
    t.same(cloud.billing(), [])
    t.notMatch(log, /Accepted/)

    const { target } = await spawnMachine({ ...ORDER, trustFirstKey: true })
    t.equal(target.hostKey, cloud.instances[1].sshd.target.hostKey)
  },
)

t.test('an instance that is unknown to another key is not taken for ended', needs('/usr/sbin/sshd'), async (t) => {
  const me = await user(t)
  await spawnMachine(ORDER)
  const other = await renter(t)
  me.become({ LAMBDA_API_URL: other.cloud.url, LAMBDA_API_KEY: other.cloud.key })
  await t.rejects(terminateMachine('box'), { code: 'other_account' })
  t.same(await reapMachines(), [])
  t.match(await listBills(), [{ name: 'box', status: 'unconfirmed' }])

  await me.cloud.destroy(me.cloud.instances[0])
  await until(() => !me.watchdog())
  t.same(listTargets(), [], 'its own watchdog notices when it is ended from the console')
})

t.test('an instance is not taken for gone while the list still shows it', needs('/usr/sbin/sshd'), async (t) => {
  const me = await user(t)
  await spawnMachine(ORDER)
  me.cloud.before = failing('get', Infinity, failure(404, 'global/not-found'))
  t.same([await reapMachines(), me.cloud.count('terminate'), listTargets().length], [[], 0, 1])
  await terminateMachine('box')
  t.same(me.cloud.billing(), [])
})

t.test('the watchdog holds the deadline even if the records are deleted', needs('/usr/sbin/sshd'), async (t) => {
  const me = await user(t)
  await spawnMachine(ORDER)
  fs.rmSync(me.config, { recursive: true })
  me.skip(2 * HOUR)
  await until(() => me.cloud.billing().length === 0)
  t.equal(me.cloud.instances.length, 1)
})

t.test('reap ends what is ours and overdue, from any computer, and nothing else', async (t) => {
  const me = await user(t)
  const { cloud } = me
  const [past, future] = [-1, 1].map((hours) => new Date(Date.now() + hours * HOUR * 1000).toISOString())
  const tags = (fields) => Object.entries(fields).map(([key, value]) => ({ key: `stepbook-${key}`, value }))
  const [overdue, stuck] = ['a', 'b'].map((rental) => cloud.add({ tags: tags({ rental, deadline: past }) }))
  const spared = [
    cloud.add({ tags: tags({ rental: 'c', deadline: future }) }),
    cloud.add({ name: 'stepbook-20260101-000000-00000000' }),
    cloud.add({ tags: tags({ deadline: past }) }),
    cloud.add({ tags: tags({ rental: 'd', deadline: '1' }), status: 'a-new-status' }),
  ]
  cloud.before = (call, body) => {
    if (call !== 'terminate' || !body.instance_ids.includes(stuck.id)) return
    if (overdue.status === 'terminated') me.skip(60)
    throw failure(503, 'provider/unavailable')
  }
  t.match(await reapMachines(), [
    { instance: overdue.id, error: undefined },
    { instance: stuck.id, error: `instance ${stuck.id} may still be billing at $0.75 an hour` },
  ])
  t.same(cloud.billing(), [stuck, ...spared])
  t.same(
    (await listBills()).map(({ rented_by }) => rented_by),
    ['another computer', 'another computer', 'not Stepbook', 'not Stepbook', 'not Stepbook'],
  )

  await t.rejects(terminateMachine(spared[1].id), { code: 'not_ours' })
  await t.rejects(terminateMachine('nothing'), { code: 'no_such_rental' })
  await t.rejects(terminateMachine(spared[0].id), { code: 'rented_elsewhere', message: /--discard/ })
  await terminateMachine(spared[0].id, { discard: true })
  t.same(cloud.billing(), [stuck, ...spared.slice(1)])
})
