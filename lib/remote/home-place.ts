// Where a run that comes home goes on. The user's checkout is never written in, so a run that has made files of its
// own gets a worktree.
import fs from 'node:fs'
import path from 'node:path'
import { StepbookError } from '../errors.js'
import { committedState, restoreWorktree, withAllChanges, type Repository } from '../git/index.js'
import { isWithin, realPath } from '../paths.js'
import { History, type LockedJournal, type MachineSettings } from '../run/index.js'
import { knownFrom, type Away, type Known } from './away.js'
import { repositoryOf } from './homecoming.js'
import type { RemoteOptions } from './options.js'
import { artifactsOf, describeArtifacts, placeArtifacts } from './parcel/artifacts.js'
import { ARTIFACTS, printOf, stateIn } from './parcel/parcel.js'

export async function placeAtHome(
  custody: LockedJournal,
  { handoff, stay }: Away,
  { onNote }: RemoteOptions,
): Promise<MachineSettings> {
  const known = knownFrom(custody)
  const { flow, workspace, dir, model, envelope_file } = known.settings
  const place = { flow, workspace, dir, model, envelope_file }
  if (new History(custody.records).end?.status === 'completed') return place
  const repository = await repositoryOf(known)
  if (await canGoOnInPlace(known, repository)) return place

  const { code, links } = stateIn(custody.folder)
  const worktree = path.join(dir, 'worktrees', `${known.id}-${handoff.transfer}`)
  // An earlier try may have got this far. The run was not yet home, so nothing has worked in what that made.
  const { isOnBranch } = await restoreWorktree(repository, worktree, code)

  const own = path.join(worktree, path.relative(stay.workspace, handoff.workspace))
  // The box may have made any folder on the way a link.
  if (realPath(own) !== path.join(realPath(worktree), path.relative(worktree, own))) {
    throw new StepbookError('bad_parcel', `the workspace of run ${known.id} has become a link, and was not restored.`)
  }
  fs.mkdirSync(own, { recursive: true })
  placeArtifacts(path.join(custody.folder, ARTIFACTS), links, own)
  onNote?.(
    `The run has changed its files, so it goes on in a worktree of its own${isOnBranch ? '' : ', on no branch'}: ${own}\n` +
      `Make any fix to those files there. The flow is still read from ${flow}.`,
  )
  return { ...place, workspace: own }
}

/** It can if it has changed nothing, whatever the user has since, or if the user's files are now the same as its own. */
async function canGoOnInPlace({ id, folder, header, settings }: Known, repository: Repository): Promise<boolean> {
  if (!fs.existsSync(settings.workspace)) return false
  const workspace = realPath(settings.workspace)
  // The runs of a sweep must not come to share the checkout that they all left from.
  if (header.sweep !== undefined && !isWithin(realPath(settings.dir), workspace)) return false
  const { print, origin } = stateIn(folder)
  if (print === origin) return true

  const names = artifactsOf(id, settings)
  const carried = repository.fromTop(workspace, names)
  const code = await withAllChanges(repository, await committedState(repository, []), carried)
  return print === (await printOf(repository, code, describeArtifacts(workspace, names)))
}
