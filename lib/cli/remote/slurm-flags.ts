import { Refusal } from '../../errors.js'
import type { SlurmSettings } from '../../remote/index.js'
import { repeated, text } from '../flags.js'

export const slurmFlags = {
  slurm: { type: 'boolean', describe: 'The host is the login node of a Slurm cluster, and each run is a job there' },
  partition: text('partition', 'With --slurm: the partition'),
  account: text('account', 'With --slurm: the account to charge'),
  gpus: text('gpus', 'With --slurm: the GPUs of each job, as COUNT or TYPE:COUNT'),
  'time-limit': text('time-limit', "With --slurm: a job's time limit, in minutes or as [DAYS-]HOURS:MM:SS"),
  'max-requeues': text('max-requeues', 'With --slurm: how often a job may be requeued [default: 10]'),
  sbatch: repeated('With --slurm: another option for sbatch, as in --sbatch=--mem=32G'),
} as const

interface Given extends Pick<SlurmSettings, 'partition' | 'account' | 'gpus' | 'sbatch'> {
  slurm?: boolean
  timeLimit?: string
  maxRequeues?: string
}

export function slurmSettingsOf(given: Given): SlurmSettings | undefined {
  const { partition, account, gpus, timeLimit: time_limit, maxRequeues, sbatch } = given
  if (maxRequeues !== undefined && !/^\d+$/.test(maxRequeues)) {
    throw new Refusal('usage', `--max-requeues is "${maxRequeues}". Give a whole number, 0 or more.`)
  }
  const max_requeues = maxRequeues === undefined ? undefined : Number(maxRequeues)
  const settings = { partition, account, gpus, time_limit, max_requeues, sbatch }
  if (given.slurm) return settings
  const [stray] = Object.entries(settings).find(([, value]) => value !== undefined) ?? []
  if (stray === undefined) return undefined
  throw new Refusal('usage', `--${stray.replace('_', '-')} is for a cluster. Add --slurm, or leave it out.`)
}
