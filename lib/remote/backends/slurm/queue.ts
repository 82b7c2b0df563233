import type { Job } from '../../host/index.js'
import { slurm } from './exec.js'

/** The controller serves a whole cluster, so an answer is cached for longer with each query, within these bounds. */
const FIRST_AGE_MS = 500
const GREATEST_AGE_MS = 10_000

const FIELDS = ['JobArrayID', 'State', 'NodeList', 'RestartCnt', 'PreemptTime', 'Reason']
const ENDED = /^(BOOT_FAIL|CANCELLED|COMPLETED|DEADLINE|FAILED|NODE_FAIL|OUT_OF_MEMORY|PREEMPTED|REVOKED|TIMEOUT)$/

/** Identifies a job without its id, which is lost if the submitter dies before sbatch answers. */
interface JobName {
  name: string
  /** Its index, in an array. */
  task?: number
}

/** One process's view of the queue. An answer serves for all the tasks of an array, and for a short while. */
export class Queue {
  private readonly answers = new Map<string, { jobs: Promise<Job[]>; at: number; lasts: number }>()

  /** Returns nothing for a job that Slurm has forgotten, as it does minutes after the end. */
  async find({ name, task }: JobName): Promise<Job | undefined> {
    let answer = this.answers.get(name)
    if (!answer || performance.now() > answer.at + answer.lasts) {
      const lasts = answer ? Math.min(answer.lasts * 1.25, GREATEST_AGE_MS) : FIRST_AGE_MS
      answer = { jobs: jobsNamed(name), at: Infinity, lasts }
      this.answers.set(name, answer)
    }
    const jobs = await answer.jobs.finally(() => (answer.at = Math.min(answer.at, performance.now())))
    // Tasks that were cancelled before they began are listed as one, under the array's id.
    return jobs.find(({ id }) => id.endsWith(`_${task}`)) ?? jobs.find(({ id }) => !id.includes('_'))
  }
}

/** Any state that is not known to be final counts as live, so that no run is abandoned while it may still start. */
export function isLive(job: Job | undefined): job is Job {
  return job !== undefined && !ENDED.test(job.state)
}

/** Whether a job has yet to be given a node, or has been put back in the queue. */
export function isWaiting(job: Job | undefined): boolean {
  return /^(PENDING|CONFIGURING|REQUEUE.*|SPECIAL_EXIT|RESV_DEL_HOLD)$/.test(job?.state ?? '')
}

async function jobsNamed(name: string): Promise<Job[]> {
  const format = `--Format=${FIELDS.map((field) => `${field}:|`).join()}`
  const whose = `--user=${process.getuid?.()}`
  return parseQueue(
    await slurm('squeue', ['--noheader', '--all', '--array', '--states=all', whose, `--name=${name}`, format]),
  )
}

export function parseQueue(text: string): Job[] {
  const given = (value = ''): string | undefined => (/^(|None|N\/A|\(null\))$/i.test(value) ? undefined : value)
  return text.split('\n').flatMap((line) => {
    const [id = '', state, node, requeues, preemptedAt, reason] = line.split('|').map((field) => field.trim())
    if (state === undefined) return []
    const preempted = given(preemptedAt) !== undefined
    return { id, state, reason: given(reason), node: given(node), requeues: Number(requeues) || 0, preempted }
  })
}
