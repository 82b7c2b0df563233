import { randomBytes } from 'node:crypto'
import fs from 'node:fs'
import path from 'node:path'
import { codeOf, messageOf, Refusal } from '../../errors.js'
import type { Order } from '../box/protocol.js'
import { roleArgs } from '../box/roles.js'
import type { Stay } from '../box/stay.js'
import { batchScript, sbatchArgs, type Batch } from './batch.js'
import { slurm } from './commands.js'
import { DEFAULT_MAX_REQUEUES, type SlurmSettings } from './settings.js'
import { ORDER_VARIABLE, type Ticket } from './ticket.js'

export interface Submission {
  settings: SlurmSettings
  order: Order
  env: Record<string, string>
  /** What the job is called in the queue, but for a random ending. */
  title: string
  array?: Batch['array']
}

/** Asks for one job that watches a stay, or for an array with a task for each. Gives its id. */
export async function submit(
  stays: readonly Stay[],
  { settings, order, env, title, array }: Submission,
): Promise<string> {
  const name = `${title}.${randomBytes(4).toString('hex')}`
  const { max_requeues = DEFAULT_MAX_REQUEUES } = settings
  const tasks = stays.map((stay, index) => {
    const after = stay.read().records.length
    const ticket: Ticket = { v: 1, name, task: array && index, after, max_requeues }
    stay.beginWatch({ v: 1, deadline: order.deadline, after })
    stay.note('job.json', `${JSON.stringify(ticket)}\n`)
    fs.mkdirSync(path.dirname(stay.log), { recursive: true })
    fs.appendFileSync(stay.log, '', { mode: 0o600 })
    return { argv: [process.execPath, ...roleArgs('job', stay)], log: stay.log }
  })
  const batch = { name, tasks, array }
  const printed = await slurm('sbatch', sbatchArgs(settings, batch), {
    input: batchScript(batch),
    env: { ...env, [ORDER_VARIABLE]: JSON.stringify(order) },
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
