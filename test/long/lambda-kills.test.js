import { execFileSync, spawnSync } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import t from 'tap'
import { CUT } from '../support/lambda-server.js'
import { needs } from '../support/programs.js'
import { HOUR, renter } from '../support/renter.js'
import { until } from '../support/run.js'

const SPAWN = ['spawn', '--gpu', 'h100', '--max-hours', '2', '--name', 'box']

t.jobs = 3

/** Where the client is, as the server sees it, and how many instances it has made by then. */
const STAGES = {
  'registering its key': { hook: 'after', call: 'addKey', made: 0 },
  'with a launch that never arrives': { hook: 'before', call: 'launch', made: 0, thrown: CUT },
  'with a launch that has not taken effect yet': { hook: 'before', call: 'launch', made: 1 },
  'with a launch unanswered, and its instance unlisted': { hook: 'after', call: 'launch', made: 1, unlistedFor: 4 },
  'while it boots': { hook: 'before', call: 'get', made: 1 },
  'logging in': { hook: 'before', call: 'ssh', made: 1 },
}

for (const [stage, { hook, call, made, thrown, unlistedFor = 0 }] of Object.entries(STAGES)) {
  t.test(`a client that is killed ${stage} leaves no instance`, needs('/usr/sbin/sshd', 'curl'), async (t) => {
    const me = await renter(t)
    const cloud = Object.assign(me.cloud, { unlistedFor })
    const client = me.start(SPAWN)
    cloud[hook] = async (each) => {
      if (each !== call) return
      cloud[hook] = undefined
      client.child.kill('SIGKILL')
      await client.done
      if (thrown) throw thrown
    }
    t.equal((await client.done).signal, 'SIGKILL')
    // An instance that is no use ends at once. A launch in doubt is looked for until the deadline.
    if (thrown) me.skip(2 * HOUR)
    if (call !== 'addKey') await until(() => !me.watchdog())
    t.same([cloud.instances.length, cloud.billing()], [made, []])
    if (made === 0) t.match(await me.remote(['terminate', 'box']), { stderr: /no machine "box" is rented now/ })
  })
}

t.test('a client that is killed while it terminates leaves no instance', needs('/usr/sbin/sshd', 'curl'), async (t) => {
  const me = await renter(t)
  const { cloud } = me
  const { code, json, stderr } = await me.remote(SPAWN)
  t.match([code, json], [0, { name: 'box', instance: cloud.instances[0].id, usd_per_hour: 2.49 }], stderr)

  const refused = await me.remote(['remove', 'box'])
  t.match(refused, { code: 2, stderr: /box is rented at \$2\.49 an hour.*remote terminate box/ })

  const client = me.start(['terminate', 'box'])
  cloud.before = (call) => {
    if (call !== 'terminate') return
    cloud.before = undefined
    client.child.kill('SIGKILL')
    throw CUT
  }
  await client.done
  t.equal(cloud.billing().length, 1)
  me.skip(2 * HOUR)
  await until(() => !me.watchdog())
  t.same([cloud.billing(), fs.readdirSync(path.join(me.config, 'targets'))], [[], []])
})

for (const [stage, hook, call] of [
  ['a launch', 'after', 'launch'],
  ['the boot', 'before', 'get'],
]) {
  t.test(`Ctrl-C during ${stage} terminates the instance before the command ends`, async (t) => {
    const me = await renter(t)
    const cloud = Object.assign(me.cloud, { boots: false, unlistedFor: 5 })
    const client = me.start(SPAWN)
    cloud[hook] = async (each) => {
      if (each !== call) return
      cloud[hook] = undefined
      await me.killWatchdog()
      client.child.kill('SIGINT')
      await until(() => client.output.stderr.includes('Stopping'))
      throw CUT
    }
    t.match(await client.done, { code: 130, stderr: /Nothing is left billing/ })
    t.same([cloud.instances.length, cloud.billing()], [1, []])
  })
}

t.test(
  'a terminate that is never confirmed fails with the id and the price, and reap makes it good',
  needs('/usr/sbin/sshd', 'curl'),
  async (t) => {
    const me = await renter(t)
    const { cloud } = me
    const { instance } = (await me.remote(SPAWN)).json
    await me.killWatchdog()
    Object.assign(cloud, { terminates: false, after: (call) => call === 'terminate' && me.skip(200) })
    const failed = await me.remote(['terminate', 'box'])
    t.match(failed, { code: 1, stderr: `instance ${instance} may still be billing at $2.49 an hour` })
    t.ok(cloud.count('terminate') > 3)

    Object.assign(cloud, { terminates: true, after: undefined })
    const cron = await renter(t, { cloud })
    t.match(await cron.remote(['reap', '--quiet']), { code: 0, stderr: /^$/ })
    cron.skip(2 * HOUR)
    t.match((await cron.remote(['reap', '--json'])).json, [{ instance }])
    t.same(cloud.billing(), [])
    t.match(await me.remote(['reap']), { code: 0, stderr: /Ended box: its instance is gone/ })
  },
)

t.test(
  'with --self-terminate the machine ends itself while this computer is off',
  needs('/usr/sbin/sshd', 'curl'),
  async (t) => {
    const me = await renter(t)
    const { cloud } = me
    const { code, stderr } = await me.remote([...SPAWN, '--self-terminate'])
    t.match([code, stderr], [0, /Guard: .* the machine itself, which holds your API key/])
    await me.killWatchdog()

    const [instance] = cloud.instances
    const [pid] = execFileSync('ps', ['-Aww', '-o', 'pid=,args='], { encoding: 'utf8' })
      .split('\n')
      .filter((line) => line.includes(`stepbook-self-terminate ${cloud.url}`))
      .map((line) => parseInt(line))
    const seen = ['cmdline', 'environ'].map((file) => fs.readFileSync(`/proc/${pid}/${file}`, 'utf8'))
    t.notOk([...seen, instance.userData].join().includes(cloud.key), 'the key is in no argument or environment there')
    const onDisk = spawnSync('grep', ['-rqFf', '-', path.dirname(instance.sshd.home)], { input: cloud.key })
    t.equal(onDisk.status, 1, 'nor in a file')

    t.equal(instance.status, 'active')
    cloud.before = (call) => {
      if (call === 'terminate' && cloud.count('terminate') === 1) throw CUT
    }
    me.skip(2 * HOUR + 1)
    await until(() => instance.status === 'terminated')
  },
)
