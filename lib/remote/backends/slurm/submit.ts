import { randomBytes } from 'node:crypto'
import fs from 'node:fs'
import path from 'node:path'
import { codeOf, messageOf, Refusal } from '../../../errors.js'
import { roleArgs, type RemoteRunDir, type WatchdogConfig } from '../../host/index.js'
import { batchScript, sbatchArgs, type Batch } from './batch.js'
import { slurm } from './exec.js'
import { CONFIG_VARIABLE, type JobRecord } from './job-record.js'
import { DEFAULT_MAX_REQUEUES, type SlurmSettings } from './settings.js'

interface JobRequest {
  settings: SlurmSettings
  config: WatchdogConfig
  env: Record<string, string>
  /** The job's name in the queue, before a random suffix. */
  title: string
  array?: Batch['array']
}

/** Submits one job that watches a run, or an array with a task for each run. Returns its id. */
export async function submit(
  runDirs: readonly RemoteRunDir[],
  { settings, config, env, title, array }: JobRequest,
): Promise<string> {
  const name = `${title}.${randomBytes(4).toString('hex')}`
  const { max_requeues = DEFAULT_MAX_REQUEUES } = settings
  const tasks = runDirs.map((runDir, index) => {
    const after = runDir.read().records.length
    const jobRecord: JobRecord = { v: 1, name, task: array && index, after, max_requeues }
    runDir.beginWatch({ v: 1, deadline: config.deadline, after })
    runDir.writeNote('job.json', `${JSON.stringify(jobRecord)}\n`)
    fs.mkdirSync(path.dirname(runDir.log), { recursive: true })
    fs.appendFileSync(runDir.log, '', { mode: 0o600 })
    return { argv: [process.execPath, ...roleArgs('job', runDir)], log: runDir.log }
  })
  const batch = { name, tasks, array }
  const printed = await slurm('sbatch', sbatchArgs(settings, batch), {
    input: batchScript(batch),
    env: { ...env, [CONFIG_VARIABLE]: JSON.stringify(config) },
  })
  return /^\d+/m.exec(printed)?.[0] ?? name
}

/** Throws unless the cluster would take such a job. */
export async function assertAcceptable(settings: SlurmSettings): Promise<void> {
  const batch = { name: 'stepbook', tasks: [] }
  await slurm('sbatch', [...sbatchArgs(settings, batch), '--test-only'], { input: batchScript(batch) }).catch(
    (error: unknown) => {
      throw new Refusal(codeOf(error) ?? 'slurm_failed', `Slurm would not take the job: ${messageOf(error)}`, {
        cause: error,
      })
    },
  )
}

/** The most tasks that the cluster lets an array have. */
export async function largestArray(): Promise<number> {
  const config = await slurm('scontrol', ['show', 'config'])
  const limits = [...config.matchAll(/(?:^MaxArraySize *|\bmax_array_tasks)= *(\d+)/gm)].map(([, size]) => Number(size))
  return Math.max(1, Math.min(...limits))
}
