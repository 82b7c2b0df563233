import { AssertionError } from 'node:assert'
import fs from 'node:fs'
import path from 'node:path'
import { isDeepStrictEqual } from 'node:util'
import { messageOf } from '../errors.js'
import { journalOf, resumeRun, type Flow, type HostOptions, type JournalRecord, type RunResult } from '../run/index.js'
import { inTemporaryFolder, removeFolder } from '../temporary.js'
import { runTest, testHostOptions, TEST_RUN_ID, type TestOptions } from './test-flow.js'

/**
 * Runs a flow as `testFlow` does. Then, for each record, restores the journal and the workspace as a crash just after
 * that record would have left them, resumes, and throws unless the run ends as it did the first time. Returns the
 * number of crashes simulated.
 */
export function assertResumable(flow: Flow, options: TestOptions = {}): Promise<number> {
  return inTemporaryFolder(async (root) => {
    const filesAt = (seq: number): string => path.join(root, `files-${seq}`)
    const elapsedAt = new Map<number, number>()
    const first = await runTest(flow, options, root, ({ seq }, elapsedSeconds) => {
      elapsedAt.set(seq, elapsedSeconds)
      copy(path.join(root, 'workspace'), filesAt(seq))
    })
    const crashes = first.records.slice(0, -1)

    for (const { seq, type, id } of crashes) {
      copy(filesAt(seq), first.workspace)
      const ageOf = (record: JournalRecord): number => (elapsedAt.get(seq) ?? 0) - (elapsedAt.get(record.seq) ?? 0)
      const left = crashes
        .slice(0, seq)
        .map((record) => (options.skipWaits ? backdated(record, ageOf(record)) : record))
      fs.writeFileSync(journalOf(first.folder), left.map(asLeftByCrash).join(''))
      const where = `after a crash at record ${seq} (${type}${typeof id === 'string' ? ` ${id}` : ''})`
      const hostOf = (): HostOptions => testHostOptions(options, elapsedAt.get(seq))
      const again = await resume(flow, hostOf, path.resolve(first.folder, '../..')).catch((error: unknown) => {
        throw new AssertionError({ message: `${where}, the resume was refused: ${messageOf(error)}` })
      })
      const [expected, actual] = [outcomeOf(first), outcomeOf(again)]
      if (isDeepStrictEqual(actual, expected)) continue
      const error = new AssertionError({ actual, expected, operator: 'deepStrictEqual' })
      throw Object.assign(error, {
        message: `${where}, the run ended differently. ${again.reason ?? ''}\n${error.message}`,
      })
    }
    return crashes.length
  })
}

/** A once step that was interrupted at its start has not changed the workspace, so it is retried. */
async function resume(flow: Flow, hostOf: () => HostOptions, dir: string, retry: string[] = []): Promise<RunResult> {
  const result = await resumeRun(flow, { id: TEST_RUN_ID, dir, retry }, hostOf())
  const decisions = (result.waiting ?? []).filter(({ kind }) => kind === 'decision').map(({ id }) => id)
  return decisions.some((id) => !retry.includes(id)) ? resume(flow, hostOf, dir, decisions) : result
}

/** A wait counts from its record, which must be as old as the time that has been skipped since. */
function backdated(record: JournalRecord, seconds: number): JournalRecord {
  const beginsWait = record.type === 'start' || record.type === 'attempt'
  return beginsWait ? { ...record, at: new Date(Date.now() - seconds * 1000).toISOString() } : record
}

/** Interrupted calls are not charged, so that a flow that only just fits its envelope still fits after a crash. */
function asLeftByCrash(record: JournalRecord): string {
  return `${JSON.stringify({ ...record, reserved: undefined })}\n`
}

/** The numbers in a breach's reason, such as elapsed time, may differ between runs, so they are ignored. */
function outcomeOf({ status, output, reason, waiting }: RunResult): object {
  if (status === 'waiting') return { status, at: waiting?.map(({ id }) => id).sort() }
  return { status, output, reason: status === 'aborted' ? reason?.split(':')[0] : reason }
}

function copy(from: string, to: string): void {
  removeFolder(to)
  fs.cpSync(from, to, { recursive: true, verbatimSymlinks: true, preserveTimestamps: true })
}
