import { z } from 'zod'
import { currentStep } from '../../inspect/index.js'
import { History, statusOf, type JournalRecord } from '../../run/index.js'
import { jobSchema, type Launcher, type Submission } from './launcher.js'
import type { RemoteRunDir } from './run-dir.js'
import { until } from './until.js'

const countsSchema = z.object({
  rounds: z.number(),
  tool_calls: z.number(),
  input_tokens: z.number(),
  output_tokens: z.number(),
  usd: z.number().nullable(),
})

const spendSchema = countsSchema.extend({ seconds: z.number(), unconfirmed: countsSchema.optional() })

const waitingSchema = z.object({
  id: z.string(),
  kind: z.enum(['question', 'decision', 'message', 'timer']),
  message: z.string(),
  schema: z.json().optional(),
})

/** A run's state, as its host reports it. */
export const remoteStateSchema = z.object({
  status: z.enum([
    'not_started',
    'running',
    'crashed',
    'completed',
    'failed',
    'aborted',
    'waiting',
    'interrupted',
    'cancelled',
  ]),
  /** Where it is, or where it stopped. */
  step: z.string().nullable(),
  /** The latest summary that a step has given, such as a climb's score. */
  summary: z.string().optional(),
  spend: spendSchema,
  reason: z.string().optional(),
  waiting: z.array(waitingSchema).optional(),
  /** When the watchdog will end it, if it is running. */
  deadline: z.string().optional(),
  warnings: z.number(),
  /** The time of its last record. */
  updated_at: z.string(),
  /**
   * On a cluster, its latest job, for as long as the scheduler remembers it. While that is queued, the run counts as
   * running.
   */
  job: jobSchema.optional(),
})

export type RemoteState = z.infer<typeof remoteStateSchema>

/** Derives a run's state from its journal, its locks and its job. */
export async function remoteStateOf(runDir: RemoteRunDir, launcher: Launcher): Promise<RemoteState> {
  // Checked first, so that a run which ends in between is not mistaken for one that has crashed.
  const isWatched = await launcher.isActive(runDir)
  const { records } = runDir.read()
  const { watch } = runDir
  const submission = await launcher.submissionOf?.(runDir)
  const job = submission?.job
  const since = records.slice(submission?.after ?? watch?.after)
  // A job that is still in the queue resumes a run that was interrupted.
  const hasEnded = since.some((record) => record.type === 'end' && !(submission && record.status === 'interrupted'))
  if (isWatched && !hasEnded) return { ...progressOf(records, true), status: 'running', deadline: watch?.deadline, job }

  const status = statusOf(records, runDir.folder)
  const isNew = records.findLast(({ type }) => ['handoff', 'resume', 'end'].includes(type))?.type === 'handoff'
  const whyNot = submission && whyJobDidNothing(runDir, since, submission)
  if (isNew || status === 'remote') return { ...progressOf(records, true), status: 'not_started', job, ...whyNot }
  return { ...progressOf(records), status, job, ...whyNot }
}

/** The same, but if the run has ended, this waits for its watchdog, which may have a last upload to make. */
export async function settledStateOf(runDir: RemoteRunDir, launcher: Launcher): Promise<RemoteState> {
  const current = (): Promise<RemoteState> => remoteStateOf(runDir, launcher)
  const state = await current()
  if (state.status === 'running') return state
  await until(async () => !(await launcher.isActive(runDir)) || (await current()).status === 'running')
  return current()
}

/** No client waits for a job to start, so its status is the only place to report why it did not. */
function whyJobDidNothing(
  runDir: RemoteRunDir,
  since: readonly JournalRecord[],
  { whyNotStarted }: Submission,
): { reason: string } | undefined {
  const refusal = runDir.readRefusal()
  if (refusal) return { reason: refusal.message }
  return since.length > 0 ? undefined : { reason: whyNotStarted }
}

/** A run's progress, from its journal. If the run is active, its previous end is ignored. */
export function progressOf(records: readonly JournalRecord[], isActive = false): Omit<RemoteState, 'status'> {
  const history = new History(records)
  const end = isActive ? undefined : history.end
  return {
    step: (end ? end.step : currentStep(history)) ?? null,
    summary: records.flatMap((record) => (record.type === 'step' && record.summary) || []).at(-1),
    spend: history.spend,
    reason: end?.reason,
    waiting: end?.waiting,
    warnings: records.filter(({ type }) => type === 'warn').length,
    updated_at: records.at(-1)?.at ?? '',
  }
}
