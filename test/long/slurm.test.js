import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import t from 'tap'
import { flowOf } from '../support/project.js'
import { kill, laptop, stepIds } from '../support/remote.js'
import { ROOMY, scratch, until, writeFiles } from '../support/run.js'
import { needsCluster, startCluster } from '../support/slurm.js'

const SECRET = 'hunter2-hunter2-hunter2'
const ODD = `it's "$(touch pwned)" %j`

/** The pids of the processes whose command line ends so. */
function processesOf(ending) {
  const lines = execFileSync('ps', ['-A', '-ww', '-o', 'pid=,args='], { encoding: 'utf8' }).split('\n')
  return lines.filter((line) => line.endsWith(ending)).map((line) => parseInt(line))
}

await t.test('on a cluster', needsCluster(), async (t) => {
  const { target, run } = await startCluster(t)
  const fieldOf = (job, field) => run('squeue', '--noheader', '--states=all', `--jobs=${job}`, `--Format=${field}:`)
  /** Only for a state that the job stays in. Each look starts processes, so they are spaced out. */
  const reaches = (job, state) => until(async () => (await fieldOf(job, 'State')) === state || sleep(200))

  /** A run that notes each step and each attempt of its command outside its workspace. The command waits for `go`. */
  function training(t, slurm = {}, more = {}) {
    const outside = scratch(t, { notes: '' })
    const script = `echo "train $(hostname)" >> "$0/notes"; until [ -e "$0/go" ]; do sleep 0.1; done`
    const body = `
      const outside = ${JSON.stringify(outside)}
      await step('prepare', () => fs.appendFileSync(outside + '/notes', 'prepare\\n'))
      await stepbook.agent('plan', { prompt: 'go' })
      const { exitCode } = await stepbook.exec('train', ['sh', '-c', ${JSON.stringify(script)}, outside])
      return [exitCode, process.env.MY_TOKEN?.length, 'STEPBOOK_ORDER' in process.env]`
    const envelope = { ...ROOMY, model: 'scripted:script.json' }
    const files = { 'flow.ts': flowOf(body), 'envelope.json': envelope, 'script.json': [{ text: 'ok' }] }
    const p = laptop(t, files, { box: { ...target, slurm, ...more } }, { MY_TOKEN: SECRET })
    const notes = () => fs.readFileSync(path.join(outside, 'notes'), 'utf8').split('\n').slice(0, -1)
    return {
      ...p,
      notes,
      tries: (count) => until(() => notes().length > count),
      go: () => writeFiles(outside, { go: '' }),
      status: async (id) => (await p.must(['remote', 'status', id, '--json'])).json,
    }
  }
  const preempt = () =>
    run('sbatch', '--parsable', '--partition=urgent', '--nodes=2', '--exclusive', '--wrap=sleep 600')

  await t.test('a run is requeued before its time limit and when preempted, and repeats no step', async (t) => {
    const p = training(t, { time_limit: '1:00:00' }, { root: path.join(target.root, ODD) })
    const { id: job } = (await p.handOff('a', ['--env', 'MY_TOKEN'])).json.job
    await p.tries(1)
    const { node } = (await p.status('a')).job
    t.equal(await fieldOf(job, 'TimeLimit'), '1:00:00')
    const shown = [await run('scontrol', 'show', 'job', job), await run('scontrol', 'write', 'batch_script', job, '-')]
    t.notMatch(shown.join(), SECRET)
    const logs = p.start(['remote', 'logs', 'a', '-f', '--json'])

    await run('scontrol', 'update', `nodename=${node}`, 'state=drain', 'reason=test')
    // This is what Slurm sends before the limit, for which it looks only twice a minute.
    await run('scancel', '--batch', '--signal=USR2', job)
    await p.tries(2)
    await run('scontrol', 'update', `nodename=${node}`, 'state=resume')

    const urgent = await preempt()
    await reaches(job, 'PENDING')
    t.match(await p.status('a'), { status: 'queued', step: 'train', job: { id: job, requeues: 2 } })
    t.match((await p.must(['remote', 'status', 'a'])).stdout, /queued\n +job +\d+ PENDING .*after requeue 2\n/)
    t.match((await p.must(['remote', 'fetch', 'a'])).json, { target: 'box' }, 'a fetch leaves it in the queue')
    p.go()
    await run('scancel', urgent)

    const followed = (await logs.done).stdout.trim().split('\n').map(JSON.parse)
    t.match((await p.must(['remote', 'fetch', 'a'])).json, { status: 'completed', spend: { rounds: 1 } })
    t.same((await p.must(['resume', 'a'])).json, [0, SECRET.length, false])
    const records = await p.records('a')
    t.same(followed, records.slice(0, -1), 'logs -f has followed it through the queue')
    t.same(stepIds(records), ['prepare', 'plan/model', 'plan', 'train'])
    const other = node === 'node1' ? 'node2' : 'node1'
    t.match(p.notes(), ['prepare', `train ${node}`, `train ${other}`, /^train/])
    t.same(
      records.flatMap(({ type, status, code, message }) =>
        type === 'end' ? status : code === 'job_requeued' ? message : [],
      ),
      [
        'interrupted',
        `Job ${job} ran out of time on ${node}. This is requeue 1 of at most 10.`,
        'interrupted',
        `Job ${job} was preempted on ${other}. This is requeue 2 of at most 10.`,
        'completed',
      ],
    )
    t.equal(String(execFileSync('sh', ['-c', 'grep -rlF "$@" || true', 'sh', SECRET, target.root, p.cwd])), '')
  })

  await t.test('requeues are bounded, also where preemption cancels, and a resume is a new job', async (t) => {
    const p = training(t, { partition: 'spot', max_requeues: 1 })
    const { id: job } = (await p.handOff('b')).json.job
    await p.tries(1)
    const urgent = await preempt()
    await reaches(urgent, 'RUNNING')
    await run('scancel', urgent)
    await p.tries(2)
    await run('scancel', '--batch', '--signal=USR2', job)
    await reaches(job, 'FAILED')
    t.match(await p.status('b'), { status: 'interrupted', reason: /ran out of time .* used up its requeues \(1\)/ })

    p.go()
    const again = (await p.must(['remote', 'resume', 'b'])).json.job.id
    await reaches(again, 'COMPLETED')
    t.match(await p.status('b'), { status: 'completed', job: { id: again, requeues: 0 } })
    t.match(p.notes(), { length: 4, 0: 'prepare' })
  })

  await t.test('a run whose node dies continues once its lock has gone stale', async (t) => {
    const p = training(t)
    const { id: job } = (await p.handOff('lost')).json.job
    await p.tries(1)
    const { folder, dir } = await p.away('lost')
    const pids = processesOf(`lost ${path.dirname(dir)}`)
    for (const pid of pids) kill(pid, 'SIGSTOP')
    for (const pid of pids) kill(pid)
    await reaches(job, 'FAILED')
    // This spares the test the half minute after which a heartbeat counts as stopped.
    for (const place of [folder, path.join(dir, '../watch')]) {
      for (const name of fs.readdirSync(place).filter((each) => each.startsWith('lock-')))
        fs.utimesSync(path.join(place, name), 0, 0)
    }
    await run('scontrol', 'requeue', job)
    p.go()
    await p.untilThere('lost', ({ status }) => status === 'completed')
    t.match(await p.untilThere('lost', ({ type }) => type === 'warn'), { code: 'job_requeued', message: /cut off/ })
    t.match(p.notes(), { length: 3, 0: 'prepare' })
  })

  await t.test('a cancelled job stays cancelled, whether it ran or waited', async (t) => {
    const p = training(t)
    const { id: job } = (await p.handOff('c')).json.job
    await p.tries(1)
    const killed = { status: 'interrupted', reason: /remote kill/, job: { state: 'CANCELLED', requeues: 0 } }
    t.match((await p.must(['remote', 'kill', 'c'])).json, { ...killed, step: 'train' })
    t.equal(await fieldOf(job, 'State'), 'CANCELLED')

    const again = (await p.must(['remote', 'resume', 'c'])).json.job.id
    await p.tries(2)
    await run('scancel', again)
    await reaches(again, 'CANCELLED')
    t.match(await p.status('c'), { ...killed, reason: `job ${again} was cancelled` })

    const held = training(t, { sbatch: ['--hold'] })
    t.match((await held.handOff('d')).json, { status: 'queued', job: { state: 'PENDING', reason: 'JobHeldUser' } })
    t.match(await held.cli(['remote', 'resume', 'd']), { code: 2 }, 'it gets no second job')
    t.match((await held.must(['remote', 'kill', 'd'])).json, killed)
    t.match((await held.must(['remote', 'fetch', 'd'])).json, { target: null, status: 'interrupted' })
    t.same(held.notes(), [])
  })

  await t.test('an answer is given once across requeues, and a refused one shows in the status', async (t) => {
    const go = path.join(scratch(t), 'go')
    const body = `const n = await ask('n', 'How many?', { schema: z.number() })
      await step('held', async (_, { signal }) => { while (!fs.existsSync(${JSON.stringify(go)})) await wait(20, 0, { signal }) })
      return n`
    const p = laptop(t, { 'flow.ts': flowOf(body) }, { box: { ...target, slurm: {} } })
    const answer = async (value) => (await p.must(['remote', 'resume', 'e', '--answer', `n=${value}`])).json.job.id
    await reaches((await p.handOff('e')).json.job.id, 'FAILED')
    await reaches(await answer('some'), 'FAILED')
    t.match((await p.must(['remote', 'status', '--json'])).json, {
      status: 'waiting',
      reason: /answer to n is refused/,
    })

    const job = await answer(7)
    await p.untilThere('e', ({ id }) => id === 'held')
    await run('scontrol', 'requeue', job)
    await p.untilThere('e', ({ code }) => code === 'job_requeued')
    fs.writeFileSync(go, '')
    t.match(await p.untilThere('e', ({ status }) => status === 'completed'), { output: 7 })
  })

  await t.test('a job that the cluster would reject is refused while the run is still here', async (t) => {
    const p = training(t, { partition: 'nowhere' })
    const args = ['remote', 'handoff', '--envelope', 'envelope.json', '--target', 'box', '--id', 'f']
    t.match(await p.cli(args), { code: 2, stderr: /invalid partition specified: nowhere/ })
    t.match(await p.cli([...args, '--need-gpu']), { code: 2, stderr: /ask for no GPU/ })
    t.notOk(p.has('.stepbook/runs/f'))
  })
})
