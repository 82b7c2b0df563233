// Stops a run's processes, and journals the end that its runner could not.
import fs from 'node:fs'
import path from 'node:path'
import { codeOf, StepbookError } from '../../errors.js'
import { isMark, ProcessTree } from '../../process/index.js'
import {
  History,
  holderOf,
  isAlive,
  LockedJournal,
  runningFolderOf,
  stamp,
  type EndEntry,
  type JournalRecord,
  type WarnEntry,
} from '../../run/index.js'
import type { RemoteRunDir } from './run-dir.js'
import { until } from './until.js'

/** How long a runner has to stop and journal its end. */
export const RUNNER_GRACE_SECONDS = 5

/**
 * Stops a run however stuck it is, with every process that it has started, and makes sure that the journal says why.
 */
export async function stopRun(runDir: RemoteRunDir, reason: string): Promise<void> {
  const runner = holderOf(runDir.folder)
  if (runner && isAlive(runner)) {
    runDir.writeNote('stop', reason)
    signal(runner.pid, 'SIGTERM')
    if (!(await until(() => !isAlive(runner), RUNNER_GRACE_SECONDS))) signal(runner.pid, 'SIGKILL')
  }
  await endProcesses(runDir.folder, runDir.mark)
  if (runner) await recordForcedEnd(runDir, reason, RUNNER_GRACE_SECONDS)
}

/** Ends the commands that a run has in flight, and whatever carries these other marks. */
export async function endProcesses(folder: string, ...others: string[]): Promise<void> {
  const running = runningFolderOf(folder)
  const marks = [...others, ...(fs.existsSync(running) ? fs.readdirSync(running).filter(isMark) : [])]
  const survivors = (await Promise.all(marks.map((mark) => new ProcessTree(mark).end(1)))).flat()
  if (survivors.length === 0) return
  const pids = [...new Set(survivors)].join(', ')
  throw new StepbookError('command_survives', `run ${path.basename(folder)} left pid ${pids}, which KILL does not end.`)
}

function signal(pid: number, name: NodeJS.Signals): void {
  try {
    process.kill(pid, name)
  } catch (error) {
    if (codeOf(error) !== 'ESRCH') throw error
  }
}

/** Journals why no job will continue a run, unless the run has ended by itself. */
export function recordEnd(runDir: RemoteRunDir, reason: string): Promise<void> {
  return LockedJournal.hold(runDir.folder, (journal) => {
    const { end } = new History(journal.records)
    if (end && (end.status !== 'interrupted' || end.reason === reason)) return
    journal.append({ ...interruption(runDir, journal.records, reason), step: end?.step })
  })
}

/** Journals the end of a run whose runner had to be killed. */
function recordForcedEnd(runDir: RemoteRunDir, reason: string, graceSeconds: number): Promise<void> {
  return LockedJournal.hold(runDir.folder, (journal) => {
    const { records } = journal
    if (new History(records).end) return
    const message = `The runner did not stop within ${graceSeconds} s, and was killed.`
    const warning: WarnEntry = { type: 'warn', code: 'runner_killed', message }
    // The warning is counted in, so that the run's seconds reach up to now.
    journal.append(warning, interruption(runDir, [...records, ...stamp([warning], records.length)], reason))
  })
}

function interruption(runDir: RemoteRunDir, records: readonly JournalRecord[], reason: string): EndEntry {
  const { envelope_id } = runDir.read().settings
  return { type: 'end', status: 'interrupted', spend: new History(records).spend, envelope_id, reason }
}
