import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import t from 'tap'
import { batchScript, sbatchArgs } from '#lib/remote/backends/slurm/batch.js'
import { secondsIn, slurmSchema } from '#lib/remote/backends/slurm/settings.js'
import { scratch } from '../../../support/run.js'

t.test('the settings become options, and the warning comes early enough for the time limit', async (t) => {
  const settings = { partition: 'gpu', account: 'lab', gpus: 'a100:2', time_limit: '4:00:00', sbatch: ['--mem=8G'] }
  const args = sbatchArgs(settings, { name: 'n', tasks: Array(20), array: { atOnce: 5 } })
  const expected = '--mem=8G --partition=gpu --account=lab --gres=gpu:a100:2 --time=4:00:00 --array=0-19%5'
  t.match(args.join(' '), new RegExp(`^${expected} .*--signal=B:USR2@120 .*--requeue`))
  t.match(sbatchArgs({ time_limit: '2' }, { name: 'n', tasks: [] }).join(' '), /^--time=2 --job-name=n .*USR2@30 /)
})

t.test('a time limit is read as Slurm reads it, and one that people misread is refused', async (t) => {
  t.same(['90', '4:00:00', '2-12', '1-00:30', '1-00:00:05'].map(secondsIn), [5400, 14_400, 216_000, 88_200, 86_405])
  const bad = [
    { time_limit: '4:00' },
    { time_limit: '4h' },
    { gpus: 'a100' },
    { sbatch: ['-c4'] },
    { sbatch: ['--export=NONE'] },
  ]
  for (const settings of bad) t.notOk(slurmSchema.safeParse(settings).success, JSON.stringify(settings))
})

t.test('each task runs its own command, and odd paths stay text', async (t) => {
  const folder = scratch(t)
  const odd = `it's "$(echo no)" %j`
  const tasks = ['first', odd].map((word) => ({ argv: ['echo', word], log: path.join(folder, word) }))
  const env = { ...process.env, SLURM_ARRAY_TASK_ID: '1' }
  execFileSync('sh', { input: batchScript({ name: 'n', tasks }), env })
  t.same(fs.readdirSync(folder), [odd])
  t.equal(fs.readFileSync(tasks[1].log, 'utf8'), `${odd}\n`)
})
