// Imports a payload from a host. The host is not trusted: its files stay in the run's folder, its commits under the
// run's refs, and its journal may only extend ours.
import fs from 'node:fs'
import path from 'node:path'
import { StepbookError } from '../../errors.js'
import { listOf } from '../../formats/phrases.js'
import {
  commitsOf,
  committedState,
  Repository,
  restoreWorktree,
  updateRunRefs,
  withAllChanges,
} from '../../git/index.js'
import { haveSamePrefix, chunksOf, JournalReader } from '../../journal.js'
import { isWithin, realPath } from '../../paths.js'
import {
  checkRecords,
  History,
  journalOf,
  worktreeOf,
  type LockedJournal,
  type MachineSettings,
} from '../../run/index.js'
import type { RemoteOptions } from '../options.js'
import {
  ARTIFACTS,
  artifactsOf,
  bundlesIn,
  describeArtifacts,
  placeArtifacts,
  seed,
  stateIn,
  TRANSIT,
  unpack,
  workspaceDigestOf,
} from '../payload/index.js'
import { knownRunOf, type KnownRun, type RemoteLocation } from './known-run.js'

/** The repository that a run was handed off from. Its worktree may have been removed since. */
export function repositoryOf({ settings, header }: KnownRun): Promise<Repository> {
  return Repository.containing(fs.existsSync(settings.workspace) ? settings.workspace : header.workspace)
}

/**
 * Has `fill` put a payload in a folder, and makes that the run's last known copy. The folder starts with the files that
 * are already here, and survives an interrupted transfer.
 */
export async function importPayload<Result>(
  journal: LockedJournal,
  fill: (root: string) => Promise<Result>,
  { onNote }: RemoteOptions,
): Promise<Result> {
  const repository = await repositoryOf(knownRunOf(journal))
  const root = path.join(journal.folder, TRANSIT, 'in')
  seed(root, journal.folder)
  const result = await fill(root)

  await assertContinues(journal, journalOf(root))
  const { code, links } = stateIn(root)
  await repository.unbundle(bundlesIn(root), commitsOf(code))
  await updateRunRefs(repository, journal.id, code, onNote)
  const names = Object.keys(links)
  if (names.length > 0) onNote?.(`These artifacts are links, and what they lead to was not fetched: ${listOf(names)}`)
  unpack(root, journal.folder)
  journal.replace(chunksOf(journalOf(root)))
  fs.rmSync(path.join(journal.folder, TRANSIT), { recursive: true, force: true })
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
  if (isWhole && !movesRun && (await haveSamePrefix(journalOf(folder), file, bytes))) return
  throw new StepbookError(
    'journal_differs',
    `the fetched journal of run ${id} is damaged, or does not extend the one here. Nothing here was changed.`,
  )
}

/**
 * Chooses where a fetched run resumes. The user's checkout is never written to, so a run that has changed its files
 * gets a worktree.
 */
export async function localPathsFor(
  journal: LockedJournal,
  { handoff, runDir }: RemoteLocation,
  { onNote }: RemoteOptions,
): Promise<MachineSettings> {
  const known = knownRunOf(journal)
  const { flow, workspace, dir, model, envelope_file } = known.settings
  const place = { flow, workspace, dir, model, envelope_file }
  if (new History(journal.records).end?.status === 'completed') return place
  const repository = await repositoryOf(known)
  if (await canResumeInPlace(known, repository)) return place

  const { code, links } = stateIn(journal.folder)
  const worktree = worktreeOf(dir, `${known.id}-${handoff.transfer}`)
  // An earlier attempt may have left a worktree here. The host still owned the run then, so nothing has worked in it.
  const { isOnBranch } = await restoreWorktree(repository, worktree, code)

  const own = path.join(worktree, path.relative(runDir.workspace, handoff.workspace))
  // The host may have turned any folder on the path into a symbolic link.
  if (realPath(own) !== path.join(realPath(worktree), path.relative(worktree, own))) {
    throw new StepbookError('bad_parcel', `the workspace of run ${known.id} has become a link, and was not restored.`)
  }
  fs.mkdirSync(own, { recursive: true })
  placeArtifacts(path.join(journal.folder, ARTIFACTS), links, own)
  onNote?.(
    `The run has changed its files, so it continues in a worktree of its own${isOnBranch ? '' : ', on no branch'}: ${own}\n` +
      `Make any fix to those files there. The flow is still read from ${flow}.`,
  )
  return { ...place, workspace: own }
}

/**
 * True if the run has changed no file, whatever the user has since, or if the user's files are now the same as the
 * run's.
 */
async function canResumeInPlace({ id, folder, header, settings }: KnownRun, repository: Repository): Promise<boolean> {
  if (!fs.existsSync(settings.workspace)) return false
  const workspace = realPath(settings.workspace)
  // The runs of a sweep must not end up sharing the checkout that they were all handed off from.
  if (header.sweep !== undefined && !isWithin(realPath(settings.dir), workspace)) return false
  const { print, origin } = stateIn(folder)
  if (print === origin) return true

  const names = artifactsOf(id, settings)
  const carried = repository.fromTop(workspace, names)
  const code = await withAllChanges(repository, await committedState(repository, []), carried)
  return print === (await workspaceDigestOf(repository, code, describeArtifacts(workspace, names)))
}
