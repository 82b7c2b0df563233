// Checks commits out into plain folders, and commits such folders. The index is a file beside the folder, so nothing
// here can change the user's working tree, index or HEAD.
import fs from 'node:fs'
import { messageOf, StepbookError } from '../errors.js'
import { hardenedGit, readOnlyGit, type Git } from './git.js'
import { AUTHOR, pin } from './refs.js'

/** Where in a workspace runs keep such folders, each named `RUN-NAME`. */
export const CHECKOUTS = '.stepbook/checkouts'

/** A commit made from a folder, with its changes from its parent. */
export interface FolderCommit {
  commit: string
  files: string[]
  diff: string
}

/** Fills an empty folder with the files of a commit. It gets no `.git`, and so no access to the history. */
export async function checkOutFolder(repository: string, commit: string, folder: string): Promise<void> {
  const git = await gitForFolder(repository, folder)
  await git(['read-tree', '--reset', '-u', commit])
}

/**
 * Commits a folder, except for one file, and pins the commit for the run. The commit is dated one second after its
 * parent, so an attempt that is repeated after a crash produces an identical commit.
 */
export async function commitFolder(
  repository: string,
  { runId, folder, parent, message, except }: Record<'runId' | 'folder' | 'parent' | 'message' | 'except', string>,
): Promise<FolderCommit> {
  const time = Number(await readOnlyGit(repository)(['show', '--no-patch', '--format=%ct', parent])) + 1
  const git = await gitForFolder(repository, folder, datedAt(time))
  await git(['read-tree', parent])
  await git(['add', '--all']).catch((error: unknown) => {
    throw new StepbookError('uncommittable', `Its files cannot be committed: ${messageOf(error)}`)
  })
  await git(['reset', '--quiet', parent, '--', except])
  const tree = (await git(['write-tree'])).trim()
  const commit = (await git(['commit-tree', '-p', parent, tree], message)).trim()
  await pin(git, runId, commit)
  // Each file is a line of modes and a name. An empty item then separates them from the patch.
  const changes = await git(['diff-tree', '-r', '-z', '--raw', '--patch', parent, commit])
  const [listing = ''] = changes.split('\0\0', 1)
  const files = listing.split('\0').filter((_item, index) => index % 2 === 1)
  return { commit, files, diff: changes.slice(listing.length + 2) }
}

/** Makes a commit with no parent from a folder, and pins it for the run. The same files always give the same commit. */
export async function commitAsRoot(
  repository: string,
  runId: string,
  folder: string,
  message: string,
): Promise<string> {
  const git = await gitForFolder(repository, folder, datedAt(0))
  await git(['add', '--all'])
  const commit = (await git(['commit-tree', (await git(['write-tree'])).trim()], message)).trim()
  await pin(git, runId, commit)
  return commit
}

function datedAt(seconds: number): Record<string, string> {
  const date = `@${seconds} +0000`
  return { GIT_AUTHOR_DATE: date, GIT_COMMITTER_DATE: date }
}

/** Git for the repository, using `folder` as its working tree and an empty index file next to it. */
function gitForFolder(repository: string, folder: string, env: Record<string, string> = {}): Promise<Git> {
  const index = `${folder}.index`
  for (const stale of [index, `${index}.lock`]) fs.rmSync(stale, { force: true })
  const place = { GIT_WORK_TREE: folder, GIT_INDEX_FILE: index }
  return hardenedGit(repository, [...AUTHOR, 'core.sparseCheckout=false'], { ...place, ...env })
}
