import fs from 'node:fs'
import { writeAtomically } from '../atomic-write.js'
import { messageOf, Refusal } from '../errors.js'
import { LiveJournal, LiveStoredRun, type Follower } from '../inspect/index.js'
import { isPath, journalOf, locateRun, ROOT, storedRunId, storeFor, type StoreOptions } from '../run/index.js'
import { pageDocument } from './document.js'
import type { Row, Snapshot } from './api-types.js'
import { readLog } from './views/log.js'
import { RowChanges } from './views/rows.js'
import { graphView, runView } from './views/run.js'
import { stepView } from './views/step.js'

/** For the inputs, outputs and logs of steps. GitHub takes attachments of up to 25 MB. */
const DETAIL_CHARACTERS = 12_000_000

/** Writes a run's page as one file. Returns the number of steps whose details were left out for lack of room. */
export async function exportRun(run: string | undefined, options: StoreOptions, file: string): Promise<number> {
  const liveRun = await (await followerOf(run, options, file)).read()
  const rows = new RowChanges().next(liveRun)
  const snapshot: Snapshot = { run: runView(liveRun), rows, graph: graphView(liveRun), steps: [], logs: [] }

  let room = DETAIL_CHARACTERS
  for (const id of [ROOT, ...rows.toSorted((a, b) => priorityOf(b) - priorityOf(a)).map((row) => row.id)]) {
    const step = stepView(liveRun, id)
    const log = step.has_log ? readLog(liveRun.folder, id) : undefined
    const { length } = JSON.stringify([step, log])
    if (length > room) continue
    room -= length
    snapshot.steps.push(step)
    if (log) snapshot.logs.push([id, log])
  }
  try {
    writeAtomically(file, pageDocument(snapshot).html)
  } catch (error) {
    throw new Refusal('write_failed', `cannot write ${file}: ${messageOf(error)}. Name a file in a folder that exists.`)
  }
  return rows.length + 1 - snapshot.steps.length
}

/**
 * Which details to keep first: steps that did not complete, then agents, and last the calls that agents show anyway.
 */
function priorityOf({ status, outcome, kind }: Row): number {
  if (status !== 'completed' || outcome === 'failed') return 2
  return kind === 'agent' ? 1 : kind === 'model' || kind === 'tool' ? -1 : 0
}

async function followerOf(run: string | undefined, options: StoreOptions, page: string): Promise<Follower> {
  if (options.store !== undefined && !isPath(run)) {
    const store = await storeFor(options)
    return new LiveStoredRun(store, await storedRunId(store, run))
  }
  const journal = journalAt(locateRun(run, options.dir))
  if (fs.existsSync(page) && fs.realpathSync(page) === journal) {
    throw new Refusal('usage', `${page} is the run's journal. Name another file for the page.`)
  }
  return new LiveJournal(journal)
}

function journalAt(journalOrFolder: string): string {
  const file = fs.statSync(journalOrFolder, { throwIfNoEntry: false })?.isDirectory()
    ? journalOf(journalOrFolder)
    : journalOrFolder
  if (!fs.existsSync(file)) throw new Refusal('no_such_run', `${journalOrFolder}: there is no journal here.`)
  return fs.realpathSync(file)
}
