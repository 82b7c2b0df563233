// What a climb requires of the user's repository before it starts.
import fs from 'node:fs'
import { codeOf, messageOf, StepbookError } from '../../errors.js'
import { listOf } from '../../formats/phrases.js'
import { dirtyPathsIn, findCommitted, locateRepository } from '../../git/index.js'

/** The repository's HEAD. Refuses a workspace that is not the top of one. */
export async function headOf(repository: string): Promise<string> {
  const unfit = (why: string): StepbookError =>
    new StepbookError('no_repository', `a climb needs the top of a git repository with a commit, but ${why}`)
  const { top, head } = await locateRepository(repository).catch((error: unknown) => {
    throw codeOf(error) === 'git_failed' ? unfit(`in ${repository}, ${messageOf(error)}`) : error
  })
  if (top !== fs.realpathSync(repository)) throw unfit(`${repository} is within ${top}. Make that the workspace.`)
  return head
}

/** Refuses a workspace that differs from its HEAD. */
export async function assertClean(repository: string): Promise<void> {
  const changed = await dirtyPathsIn(repository)
  if (changed.length === 0) return
  throw new StepbookError(
    'dirty_workspace',
    `${repository} has changes that a climb would leave out: ${listOf(changed)}. ` +
      'Commit or stash code, have git ignore data, and resume.',
  )
}

/** Refuses data that is in a commit, under its own name or as a copy, since every checkout would then hold its labels. */
export async function assertUncommitted(repository: string, commit: string, source: string): Promise<void> {
  // After a handoff, only the split may be here.
  if (!fs.existsSync(source)) return
  const name = await findCommitted(repository, commit, source)
  if (name === undefined) return
  throw new StepbookError(
    'data_in_git',
    `the data is committed as ${name}, so experiments could read the held-out labels. ` +
      'Take it out with "git rm -r --cached", have git ignore it, commit, and resume.',
  )
}
