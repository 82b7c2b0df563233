// What a parcel from a box does to this machine. The box is not trusted: its files stay in the run's folder, its
// commits under the run's refs, and its journal may only go on from ours.
import fs from 'node:fs'
import path from 'node:path'
import { StepbookError } from '../errors.js'
import { listOf } from '../formats/phrases.js'
import { commitsOf, Repository, updateRunRefs } from '../git/index.js'
import { beginAlike, chunksOf, JournalReader } from '../journal.js'
import { checkRecords, journalOf, type LockedJournal } from '../run/index.js'
import { knownFrom, type Known } from './away.js'
import type { RemoteOptions } from './options.js'
import { bundlesIn, seed, stateIn, TRANSIT, unpack } from './parcel/parcel.js'

/** The repository that a run left from. A worktree of it may have been cleared away since. */
export function repositoryOf({ settings, header }: Known): Promise<Repository> {
  return Repository.containing(fs.existsSync(settings.workspace) ? settings.workspace : header.workspace)
}

/**
 * Has a parcel put in a folder, and makes it the run's last known copy. The folder begins with what is here already,
 * and outlasts a transfer that is cut short.
 */
export async function takeCopy<Result>(
  custody: LockedJournal,
  fill: (root: string) => Promise<Result>,
  { onNote }: RemoteOptions,
): Promise<Result> {
  const repository = await repositoryOf(knownFrom(custody))
  const root = path.join(custody.folder, TRANSIT, 'in')
  seed(root, custody.folder)
  const result = await fill(root)

  await assertContinues(custody, journalOf(root))
  const { code, links } = stateIn(root)
  await repository.unbundle(bundlesIn(root), commitsOf(code))
  await updateRunRefs(repository, custody.id, code, onNote)
  const names = Object.keys(links)
  if (names.length > 0) onNote?.(`These artifacts are links, and what they lead to was not fetched: ${listOf(names)}`)
  unpack(root, custody.folder)
  custody.replace(chunksOf(journalOf(root)))
  fs.rmSync(path.join(custody.folder, TRANSIT), { recursive: true, force: true })
  return result
}

async function assertContinues({ id, folder, bytes, records: ours }: LockedJournal, file: string): Promise<void> {
  const reader = new JournalReader(file)
  let movesRun = false
  for await (const batch of reader.batches()) {
    const records = checkRecords(batch, `the fetched journal of run ${id}`)
    movesRun ||= records.some(({ seq, type }) => seq > ours.length && (type === 'handoff' || type === 'fork'))
  }
  const isWhole = reader.position.bytes === fs.statSync(file).size
  if (isWhole && !movesRun && (await beginAlike(journalOf(folder), file, bytes))) return
  throw new StepbookError(
    'journal_differs',
    `the journal that came for run ${id} is damaged, or does not go on from the one here. Nothing here was changed.`,
  )
}
