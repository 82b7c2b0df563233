import type { Job } from '../../host/index.js'

/** What a job knows of itself when a signal has stopped its run. */
export interface Stop {
  /** Whether Slurm had warned of the time limit. */
  isWarned: boolean
  /** How often it had been requeued when it began, and how often it may be. */
  requeues: number
  maxRequeues: number
}

interface Verdict {
  cause: string
  /** `wait` means that Slurm has already put the job back in the queue. */
  action: 'requeue' | 'wait' | 'give_up'
}

/**
 * Decides what to do about a run that was stopped, from what the queue now says of its job. Returns nothing if a person
 * stopped it: `scancel` sends the same signal as preemption does, and a requeue would undo it.
 */
export function verdictOn(job: Job | undefined, { isWarned, requeues, maxRequeues }: Stop): Verdict | undefined {
  if (!job) return undefined
  const isRequeued = job.requeues > requeues
  const isOutOfTime = job.reason === 'TimeLimit' || (isWarned && job.state === 'RUNNING')
  if (!job.preempted && !isOutOfTime && !isRequeued) return undefined
  const cause = job.preempted ? 'was preempted' : isOutOfTime ? 'ran out of time' : 'was stopped by the cluster'
  if (requeues >= maxRequeues) return { cause, action: 'give_up' }
  return { cause, action: isRequeued ? 'wait' : 'requeue' }
}
