// A climb reads the user's repository and adds commits and one branch to it. Its files and index are always elsewhere,
// so nothing here can change the user's working tree, index or HEAD.
import fs from 'node:fs'
import path from 'node:path'
import { messageOf, StepbookError } from '../../errors.js'
import { listOf } from '../../formats/phrases.js'
import { AUTHOR, gitIn, inertGit, itemsOf, pin, type Git } from '../../git/index.js'

/** What a folder holds that its parent commit does not. */
export interface Change {
  commit: string
  files: string[]
  diff: string
}

/** The commit to start from. Refuses a workspace that it would not truly stand for. */
export async function startingCommit(repository: string): Promise<string> {
  const git = await inertGit(repository)
  const unfit = (why: string): StepbookError =>
    new StepbookError('no_repository', `a climb needs the top of a git repository with a commit, but ${why}`)
  const [top, commit = ''] = await git(['rev-parse', '--show-toplevel', 'HEAD']).then(
    (output) => output.split('\n'),
    (error: unknown) => Promise.reject(unfit(`in ${repository}, ${messageOf(error)}`)),
  )
  if (top !== fs.realpathSync(repository)) throw unfit(`${repository} is within ${top}. Make that the workspace.`)

  const changed = itemsOf(await git(['status', '--porcelain', '-z', '--no-renames', '--untracked-files=normal']))
  if (changed.length === 0) return commit
  throw new StepbookError(
    'dirty_workspace',
    `${repository} has changes that a climb would leave out: ${listOf(changed.map((entry) => entry.slice(3)))}. ` +
      'Commit or stash code, have git ignore data, and resume.',
  )
}

/** Refuses data that is in a commit, under its own name or as a copy, since every checkout would then hold its labels. */
export async function assertUncommitted(repository: string, commit: string, source: string): Promise<void> {
  const git = reader(repository)
  const blob = (await git(['hash-object', '--no-filters', '--', source])).trim()
  const name = path.relative(fs.realpathSync(repository), fs.realpathSync(source))
  const entry = itemsOf(await git(['ls-tree', '-r', '-z', commit])).find(
    (line) => line.includes(` ${blob}\t`) || line.endsWith(`\t${name}`),
  )
  if (entry === undefined) return
  throw new StepbookError(
    'data_in_git',
    `the data is committed as ${entry.slice(entry.indexOf('\t') + 1)}, so experiments could read the held-out labels. ` +
      'Take it out with "git rm --cached", have git ignore it, commit, and resume.',
  )
}

/** Fills an empty folder with the files of a commit. It gets no `.git`, and so no way to the history. */
export async function checkOut(repository: string, commit: string, folder: string): Promise<void> {
  const git = await gitOver(repository, folder)
  await git(['read-tree', '--reset', '-u', commit])
}

/**
 * Commits a folder, but for one file, under a ref of the run's. The commit is dated a second after its parent, so a try
 * that repeats one which a crash cut off makes the very same commit.
 */
export async function commitFolder(
  repository: string,
  { runId, folder, parent, message, except }: Record<'runId' | 'folder' | 'parent' | 'message' | 'except', string>,
): Promise<Change> {
  const time = Number(await reader(repository)(['show', '--no-patch', '--format=%ct', parent])) + 1
  const date = `@${time} +0000`
  const git = await gitOver(repository, folder, { GIT_AUTHOR_DATE: date, GIT_COMMITTER_DATE: date })
  await git(['read-tree', parent])
  await git(['add', '--all']).catch((error: unknown) => {
    throw new StepbookError('uncommittable', `Its files cannot be committed: ${messageOf(error)}`)
  })
  await git(['reset', '--quiet', parent, '--', except])
  const tree = (await git(['write-tree'])).trim()
  const commit = (await git(['commit-tree', '-p', parent, tree], message)).trim()
  await pin(git, runId, commit)
  // Each file is a line of modes and a name. An empty item then parts them from the patch.
  const changes = await git(['diff-tree', '-r', '-z', '--raw', '--patch', parent, commit])
  const [listing = ''] = changes.split('\0\0', 1)
  const files = listing.split('\0').filter((_item, index) => index % 2 === 1)
  return { commit, files, diff: changes.slice(listing.length + 2) }
}

/** Makes a branch hold a commit. It only ever moves forward, so no commit of the user's on it is lost. */
export async function advance(repository: string, branch: string, commit: string): Promise<void> {
  const read = reader(repository)
  const tip = (await read(['for-each-ref', '--format=%(objectname)', `refs/heads/${branch}`])).trim()
  const shared = tip === '' || tip === commit ? tip : (await read(['merge-base', tip, commit])).trim()
  if (shared === commit) return
  if (shared !== tip) {
    throw new StepbookError(
      'branch_moved',
      `the branch ${branch} has commits of someone else's. Rename it, and resume.`,
    )
  }
  const git = await inertGit(repository)
  await git(['branch', '--force', branch, commit]).catch((error: unknown) => {
    const advice = 'Switch to another branch, or rename the one that is in the way, and resume.'
    throw new StepbookError('branch_blocked', `the branch ${branch} cannot be moved. ${advice}\n${messageOf(error)}`)
  })
}

/** Git for reading refs and objects. That runs no filter or hook, so they need not be looked up and turned off. */
function reader(repository: string): Git {
  return gitIn({ folder: repository, tainted: [repository] })
}

/** The repository's git, with a checkout as its working tree and an empty index beside that. */
function gitOver(repository: string, folder: string, env: Record<string, string> = {}): Promise<Git> {
  const index = `${folder}.index`
  for (const stale of [index, `${index}.lock`]) fs.rmSync(stale, { force: true })
  const place = { GIT_WORK_TREE: folder, GIT_INDEX_FILE: index }
  return inertGit(repository, [...AUTHOR, 'core.sparseCheckout=false'], { ...place, ...env })
}
