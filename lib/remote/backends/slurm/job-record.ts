import { z } from 'zod'
import type { RemoteRunDir } from '../../host/index.js'

/** A run directory's record of its latest job. It is written before the job is submitted. */
const jobRecordSchema = z.object({
  v: z.literal(1),
  /** No other submission has this name. */
  name: z.string(),
  task: z.int().optional(),
  /** How many records the journal had then. */
  after: z.int(),
  max_requeues: z.int(),
})

export type JobRecord = z.infer<typeof jobRecordSchema>

/** The variable that carries the watchdog's configuration to a job, since that may hold secrets. */
export const CONFIG_VARIABLE = 'STEPBOOK_ORDER'

export function jobRecordOf(runDir: RemoteRunDir): JobRecord | undefined {
  const text = runDir.readNote('job.json')
  return text === undefined ? undefined : jobRecordSchema.parse(JSON.parse(text))
}
