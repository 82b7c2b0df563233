// What a parcel from a box does to this machine. The box is not trusted: its files stay in the run's folder, its
// commits under the run's refs, and its journal may only go on from ours.
import fs from 'node:fs'
import path from 'node:path'
import { messageOf, StepbookError } from '../errors.js'
import { listOf } from '../formats/phrases.js'
import { parseRecords } from '../journal/parse.js'
import { advance } from '../research/climb/repository.js'
import type { Custody } from '../run/custody.js'
import { journalOf } from '../run/folder.js'
import { History } from '../run/history.js'
import { checkRecords, type JournalRecord, type Place } from '../run/records.js'
import { branchesOf, refsOf } from '../run/refs.js'
import { inertGit } from '../sandbox/git.js'
import { isWithin, realPath } from '../sandbox/paths.js'
import { knownFrom, type Away, type Known } from './away.js'
import type { RemoteOptions } from './options.js'
import { artifactsOf, placeArtifacts } from './parcel/artifacts.js'
import { changesIn, checkOut, commitsOf, committedCode, isSameCheckout, withChanges, type Code } from './parcel/code.js'
import { lacking, listFiles, listFolder } from './parcel/files.js'
import { ARTIFACTS, bundlesIn, seed, stateIn, TRANSIT, unpack } from './parcel/parcel.js'
import { Repository } from './parcel/repository.js'

/** The repository that a run left from. A worktree of it may have been cleared away since. */
export function repositoryOf({ settings, header }: Known): Promise<Repository> {
  return Repository.around(fs.existsSync(settings.workspace) ? settings.workspace : header.workspace)
}

/**
 * Has a parcel put in a folder, and makes it the run's last known copy. The folder begins with what is here already,
 * and outlasts a transfer that is cut short.
 */
export async function takeCopy<Result>(
  custody: Custody,
  fill: (root: string) => Promise<Result>,
  { onNote }: RemoteOptions,
): Promise<Result> {
  const repository = await repositoryOf(knownFrom(custody))
  const root = path.join(custody.folder, TRANSIT, 'in')
  seed(root, custody.folder)
  const result = await fill(root)

  const content = fs.readFileSync(journalOf(root))
  const records = continuationOf(custody, content)
  const { code, links } = stateIn(root)
  await repository.unbundle(bundlesIn(root), commitsOf(code))
  await showCommits(repository, custody.id, code, onNote)
  const names = Object.keys(links)
  if (names.length > 0) onNote?.(`These artifacts are links, and what they lead to was not fetched: ${listOf(names)}`)
  unpack(root, custody.folder)
  custody.replace(content, records)
  fs.rmSync(path.join(custody.folder, TRANSIT), { recursive: true, force: true })
  return result
}

/**
 * Where the run goes on at home. The user's checkout is never written in: if the run is unfinished and its files are no
 * longer those, it gets a worktree of its own.
 */
export async function placeAtHome(
  custody: Custody,
  { handoff, stay }: Away,
  { onNote }: RemoteOptions,
): Promise<Place> {
  const known = knownFrom(custody)
  const { flow, workspace, dir, model, envelope_file } = known.settings
  const place = { flow, workspace, dir, model, envelope_file }
  if (new History(custody.records).end?.status === 'completed') return place
  const repository = await repositoryOf(known)
  const { code, links } = stateIn(custody.folder)
  // The runs of a sweep must not come to share the checkout that they all left from.
  const isShared = known.header.sweep !== undefined && !isWithin(realPath(dir), realPath(workspace))
  if (!isShared && (await isAsItLeft(known, repository, code))) return place

  const worktree = path.join(dir, 'worktrees', `${known.id}-${handoff.transfer}`)
  // An earlier try may have got this far. The run was not yet home, so nothing has worked in it.
  fs.rmSync(worktree, { recursive: true, force: true })
  await repository.git(['worktree', 'add', '--force', '--detach', '--no-checkout', '--', worktree, code.head])
  await checkOut(await inertGit(worktree), code)
  const own = path.join(worktree, path.relative(stay.workspace, handoff.workspace))
  // The box may have made any folder on the way a link.
  if (realPath(own) !== path.join(realPath(worktree), path.relative(worktree, own))) {
    throw new StepbookError('bad_parcel', `the workspace of run ${known.id} has become a link, and was not restored.`)
  }
  fs.mkdirSync(own, { recursive: true })
  placeArtifacts(path.join(custody.folder, ARTIFACTS), links, own)
  onNote?.(`The run's files differ from those in ${workspace}, so it has a worktree of its own: ${own}`)
  return { ...place, workspace: own }
}

function continuationOf({ id, content: ours, records: { length } }: Custody, content: Buffer): JournalRecord[] {
  const parsed = parseRecords(content)
  const records = checkRecords(parsed.records, `the fetched journal of run ${id}`)
  const isWhole = parsed.length === content.length && content.at(-1) === 0x0a
  const movesRun = records.slice(length).some(({ type }) => type === 'handoff' || type === 'fork')
  if (isWhole && !movesRun && content.subarray(0, ours.length).equals(ours)) return records
  throw new StepbookError(
    'journal_differs',
    `the journal that came for run ${id} is damaged, or does not go on from the one here. Nothing here was changed.`,
  )
}

async function showCommits(
  repository: Repository,
  id: string,
  code: Code,
  note: RemoteOptions['onNote'],
): Promise<void> {
  const refs = refsOf(id)
  const stale = Object.keys(await repository.refsIn(`${refs}/branches`))
  await repository.pin(id, commitsOf(code))
  await repository.setRefs(stale.map((name) => [`${refs}/branches/${name}`, null]))
  await repository.setRefs([
    [`${refs}/head`, code.head],
    [`${refs}/workspace`, code.files],
    ...Object.entries(code.branches).map(([name, commit]) => [`${refs}/branches/${name}`, commit] as const),
  ])
  for (const [name, commit] of Object.entries(code.branches)) {
    if (!name.startsWith(`${branchesOf(id)}/`)) continue
    await advance(repository.top, name, commit).catch((error: unknown) =>
      note?.(`The run's commits are at ${refs}/branches/${name}, since ${messageOf(error)}`),
    )
  }
}

async function isAsItLeft({ id, folder, settings }: Known, repository: Repository, code: Code): Promise<boolean> {
  if (!fs.existsSync(settings.workspace)) return false
  const names = artifactsOf(id, settings)
  const [ours, theirs] = [listFiles(settings.workspace, names), listFolder(path.join(folder, ARTIFACTS))]
  const count = theirs.length + Object.keys(stateIn(folder).links).length
  if (ours.length !== count || lacking(theirs, ours).length > 0) return false
  const carried = new Set(
    names.map((name) => path.relative(repository.top, path.join(realPath(settings.workspace), name))),
  )
  const here = await withChanges(repository, await committedCode(repository, []), await changesIn(repository, carried))
  return isSameCheckout(repository, here, code)
}
