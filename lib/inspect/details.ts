import type { Envelope } from '../envelope.js'
import type { LoadedRun, PastStep, RunSpend, Status, Waiting } from '../run/index.js'
import { transcriptOf, type TranscriptEntry } from './transcript.js'
import { nodeOf, treeOf, type StepNode } from './tree.js'

/** What `show RUN --json` prints. */
export interface RunDetails {
  id: string
  flow: string
  model: string | null
  status: Status
  reason?: string
  waiting?: Waiting[]
  wakes_at?: string
  tags?: Record<string, string>
  forked_from?: { run: string; step: string }
  started_at: string
  input: unknown
  output: unknown
  envelope: Envelope
  spend: RunSpend
  step_count: number
  /** The reasons that were given for changing its envelope. */
  overrides: string[]
  warnings: { code: string; message: string }[]
  steps: StepNode[]
}

/** What `show RUN STEP --json` prints. */
export interface StepDetails extends Omit<StepNode, 'error'> {
  input: unknown
  output: unknown
  error: unknown
  /** The errors of its earlier attempts. */
  attempts: unknown[]
  /** For an agent, any other step that calls a model, and a model call that is not an agent's. */
  conversation?: TranscriptEntry[]
}

/** A run with its tree of steps, but without their inputs and outputs. */
export function runDetails(run: LoadedRun): RunDetails {
  const { header, records, history, settings, status, read } = run
  const fork = records.findLast((record) => record.type === 'fork')
  return {
    id: header.id,
    flow: settings.flow,
    model: settings.model,
    status,
    reason: history.end?.reason,
    waiting: history.end?.waiting,
    wakes_at: history.end?.wakes_at,
    tags: header.tags,
    forked_from: fork && { run: fork.run, step: fork.step },
    started_at: header.at,
    input: read(header.input),
    output: read(history.end?.output),
    envelope: settings.envelope,
    spend: history.spend,
    step_count: history.root.steps,
    overrides: records.flatMap((record) => (record.type === 'resume' && record.override) || []),
    warnings: warningsOf(records),
    steps: treeOf(run),
  }
}

/** One step in full, with its values decoded. */
export function stepDetails(run: LoadedRun, step: PastStep): StepDetails {
  const { records, read } = run
  return {
    ...nodeOf(run, step),
    input: read(step.input),
    output: read(step.result?.output),
    error: read(step.result?.error),
    attempts: records.flatMap((record) =>
      record.type === 'attempt' && record.id === step.id ? [read(record.error)] : [],
    ),
    conversation: transcriptOf(run, step),
  }
}

/** Each warning once, although every resume records it again. */
function warningsOf(records: LoadedRun['records']): { code: string; message: string }[] {
  const warnings = records.flatMap((record) => (record.type === 'warn' ? record : []))
  return [...new Map(warnings.map(({ code, message }) => [message, { code, message }])).values()]
}
