// What the journal says of a climb's trainings. Each of these is the body of a step, which records the answer.
import fs from 'node:fs'
import { stripVTControlCharacters } from 'node:util'
import { readJournal, z, type JournalRecord, type StepContext } from '../../index.js'
import { readBytes } from '../../journal.js'
import { readResult } from '../contract/result.js'
import { existingCheckout, METRICS_FILE, withoutCheckoutPaths } from './checkouts.js'
import type { Training } from './records.js'

const KEPT_LOG_BYTES = 1500
const MAX_METRICS = 20
/** After this many trainings in a row have failed, the machine is suspected. */
const SUSPICIOUS_FAILURES = 4

const scriptSchema = z.object({
  ms: z.number(),
  log: z.string(),
  cpu_seconds: z.number().default(0),
  gpus: z.array(z.object({ mean_percent: z.number(), peak_mib: z.number() })).default([]),
})

/**
 * Whether the latest training was cut off, and so may have built on files that it left. It then starts again, but only
 * once: one that is cut off twice in a row may never be given the time to finish in one go.
 */
export async function mustStartAgain(context: StepContext): Promise<boolean> {
  const records = await readJournal(context.runFolder)
  const started = latestScripts(records, 'start', context).map(({ id }) => id)
  const previous = siblings(records, 'was-cut-off', context).at(-1)
  return new Set(started).size < started.length && previous?.output !== true
}

/** What the latest training used, printed and wrote, besides its result. */
export async function observe(checkout: string, context: StepContext): Promise<Training> {
  const scripts = latestScripts(await readJournal(context.runFolder), 'step', context).map((record) =>
    scriptSchema.parse(record),
  )
  const schema = z.record(z.string().max(60), z.unknown())
  const written = await readResult(existingCheckout(checkout, context), { file: METRICS_FILE, schema })
  const numbers = Object.entries(written.ok ? written.value : {}).filter(
    (entry): entry is [string, number] => typeof entry[1] === 'number',
  )
  return {
    seconds: scripts.reduce((sum, { ms }) => sum + ms, 0) / 1000,
    cpuSeconds: scripts.reduce((sum, script) => sum + script.cpu_seconds, 0),
    gpus: scripts.flatMap(({ gpus }) => gpus).slice(0, 8),
    log: scripts
      .map(({ log }) => tailOf(log))
      .join('\n')
      .trim()
      .slice(-KEPT_LOG_BYTES)
      .toWellFormed(),
    metrics: Object.fromEntries(numbers.slice(0, MAX_METRICS)),
  }
}

/** Whether no training of this climb has succeeded since the run last stopped or moved, or several have just failed. */
export async function isMachineUnproven(climbId: string, { runFolder }: StepContext): Promise<boolean> {
  const records = await readJournal(runFolder)
  const since = records.slice(records.findLastIndex(isStepOf(climbId, 'observe')))
  return (
    since.some(({ type }) => type === 'resume') ||
    ['run', 'check'].some((name) => since.filter(isStepOf(climbId, name)).length >= SUSPICIOUS_FAILURES)
  )
}

/** Whether another experiment has had the machine fixed since the work that has just crashed began. */
export async function wasRepairedMeanwhile(climbId: string, context: StepContext): Promise<boolean> {
  const records = await readJournal(context.runFolder)
  const lastOf = (name: string, end?: number): number =>
    records.indexOf(siblings(records.slice(0, end), name, context).at(-1) as JournalRecord)
  const since = records.slice(lastOf('checkout', lastOf('is-machine-unproven')))
  return ['stop', 'run-set-up'].some((name) => since.some(isStepOf(climbId, name)))
}

function isStepOf(climbId: string, name: string): (record: JournalRecord) => boolean {
  return (record) => record.type === 'step' && record.name === name && record.id.startsWith(`${climbId}/`)
}

/** The records of one type for the scripts of the `run` step that came last before this step. */
function latestScripts(
  records: readonly JournalRecord[],
  type: 'start' | 'step',
  context: StepContext,
): JournalRecord[] {
  const run = String(siblings(records, 'run', context).at(-1)?.id)
  return records.filter((record) => record.type === type && record.kind === 'exec' && record.id.startsWith(`${run}/`))
}

function siblings(records: readonly JournalRecord[], name: string, { id }: StepContext): JournalRecord[] {
  const parentOf = (each: string): string => each.slice(0, each.lastIndexOf('/'))
  return records.filter(
    (record) => record.type === 'step' && record.name === name && parentOf(record.id) === parentOf(id),
  )
}

/** A log is absent if its script printed nothing, or ran on another machine just before a handoff. */
function tailOf(log: string): string {
  if (!fs.existsSync(log)) return ''
  const length = 4 * KEPT_LOG_BYTES
  const tail = readBytes(log, Math.max(fs.statSync(log).size - length, 0), length).toString()
  // A progress bar redraws its line after each carriage return.
  return withoutCheckoutPaths(stripVTControlCharacters(tail).replace(/[^\n\r]*\r(?!\n)/g, ''))
}
