import { z } from 'zod'

export const DEFAULT_MAX_REQUEUES = 10

const NAME = 'give its name, as Slurm has it'
const GPUS = 'give a count, or TYPE:COUNT, such as 1 or a100:2'
const TIME = 'give minutes, HOURS:MM:SS or DAYS-HH:MM:SS, such as 90 or 4:00:00'
const REQUEUES = 'give a whole number, 0 or more'
const OPTION = 'give one of the long options of sbatch with its value, such as --mem=32G'

/** Options that the launcher sets itself, or that would change what kind of job it gets. */
const RESERVED = /^--(array|chdir|clusters|error|export.*|job-name|no-requeue|output|signal|test-only|wait|wrap)(=|$)/

/** How a cluster's jobs are asked for. What is left out is the cluster's own default. */
export const slurmSchema = z.object({
  partition: z.string(NAME).regex(/^\S+$/, NAME).optional(),
  account: z.string(NAME).regex(/^\S+$/, NAME).optional(),
  gpus: z
    .string(GPUS)
    .regex(/^([\w.-]+:)?[1-9]\d*$/, GPUS)
    .optional(),
  time_limit: z.string(TIME).refine(secondsIn, TIME).optional(),
  max_requeues: z.int(REQUEUES).min(0, REQUEUES).optional(),
  /** More options for sbatch. */
  sbatch: z
    .array(
      z
        .string(OPTION)
        .regex(/^--[a-z][a-z-]*(=|$)/, OPTION)
        .refine((option) => !RESERVED.test(option), 'leave this option out, since Stepbook relies on its own'),
    )
    .optional(),
})

export type SlurmSettings = z.infer<typeof slurmSchema>

/** A time limit in seconds, or 0 if it is not accepted. `4:00` is not, since Slurm reads it as four minutes. */
export function secondsIn(limit: string): number {
  if (/^\d+$/.test(limit)) return Number(limit) * 60
  const parts = /^()(\d+):(\d\d):(\d\d)$/.exec(limit) ?? /^(\d+)-(\d+)(?::(\d\d)(?::(\d\d))?)?$/.exec(limit) ?? []
  return [86_400, 3600, 60, 1].reduce((sum, size, index) => sum + size * Number(parts[index + 1] ?? 0), 0)
}
