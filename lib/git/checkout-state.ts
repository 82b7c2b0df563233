// Captures a checkout as commits, including staged and unstaged changes, so that it can be bundled.
import fs from 'node:fs'
import os from 'node:os'
import path from 'node:path'
import { z } from 'zod'
import { hardenedGit, type Git } from './git.js'
import { AUTHOR, branchesOf, refsOf } from './refs.js'
import type { Repository } from './repository.js'
import { changesIn, type Change } from './working-tree.js'

export const commitSchema = z.string().regex(/^([0-9a-f]{40}|[0-9a-f]{64})$/)
const branchSchema = z.string().regex(/^[^\s\0]+$/)

export const checkoutStateSchema = z.object({
  head: commitSchema,
  branch: branchSchema.nullable(),
  /** The commits that hold the index and the files on disk. In a clean checkout both are `head`. */
  index: commitSchema,
  files: commitSchema,
  branches: z.record(branchSchema, commitSchema),
  /** Snapshots, and other commits that the journal may name. */
  pinned: z.array(commitSchema),
})

export type CheckoutState = z.infer<typeof checkoutStateSchema>

/** Every commit that a checkout state refers to, without duplicates. */
export function commitsOf({ head, index, files, branches, pinned }: CheckoutState): string[] {
  return [...new Set([head, index, files, ...Object.values(branches), ...pinned])]
}

/** The state of HEAD without uncommitted changes, plus the branches and pinned commits of these runs. */
export async function committedState(repository: Repository, runIds: readonly string[]): Promise<CheckoutState> {
  const head = await repository.head()
  const ref = await repository.line('rev-parse', '--symbolic-full-name', 'HEAD')
  const branch = ref === 'HEAD' ? null : ref.replace('refs/heads/', '')
  const code: CheckoutState = { head, branch, index: head, files: head, branches: {}, pinned: [] }
  for (const id of runIds) {
    for (const [name, commit] of Object.entries(await repository.refsIn(refsOf(id)))) {
      if (name === commit) code.pinned.push(commit)
      else if (name.startsWith('branches/')) code.branches[name.replace('branches/', '')] = commit
    }
    for (const [name, commit] of Object.entries(await repository.refsIn(`refs/heads/${branchesOf(id)}`))) {
      code.branches[`${branchesOf(id)}/${name}`] = commit
    }
  }
  return code
}

/** Adds these uncommitted changes to a state. Uses a temporary index, so the checkout is not modified. */
export async function withChanges(
  repository: Repository,
  code: CheckoutState,
  changes: readonly Change[],
): Promise<CheckoutState> {
  if (changes.length === 0) return code
  const scratch = fs.mkdtempSync(path.join(os.tmpdir(), 'stepbook-'))
  try {
    const own = path.join(scratch, 'index')
    const real = path.resolve(repository.top, await repository.line('rev-parse', '--git-path', 'index'))
    if (fs.existsSync(real)) fs.cpSync(real, own, { preserveTimestamps: true })
    // With a fixed date, the same files make the same commit.
    const date = `@${await repository.line('show', '--no-patch', '--format=%ct', code.head)} +0000`
    const env = { GIT_INDEX_FILE: own, GIT_AUTHOR_DATE: date, GIT_COMMITTER_DATE: date }
    const git = await hardenedGit(repository.top, AUTHOR, env)

    // An index with conflicts cannot be written as a tree.
    const hasConflicts = changes.some(({ state }) => /U|AA|DD/.test(state))
    const index = hasConflicts ? code.head : await commitIndex(git, code.head)
    const onDisk = changes.filter(({ state }) => !state.endsWith(' ')).map(({ name }) => `${name}\0`)
    if (onDisk.length > 0)
      await git(['update-index', '--add', '--remove', '--replace', '-z', '--stdin'], onDisk.join(''))
    return { ...code, index, files: await commitIndex(git, code.head) }
  } finally {
    fs.rmSync(scratch, { recursive: true, force: true })
  }
}

/** Adds everything that is uncommitted, except the untracked files in `excluded`. */
export async function withAllChanges(
  repository: Repository,
  code: CheckoutState,
  excluded: ReadonlySet<string>,
): Promise<CheckoutState> {
  return withChanges(repository, code, await changesIn(repository, excluded))
}

/** Replaces HEAD and the files with those of a snapshot, whose parent is the HEAD that it was taken at. */
export async function withSnapshot(
  repository: Repository,
  code: CheckoutState,
  snapshot: string,
): Promise<CheckoutState> {
  const head = await repository.line('rev-parse', `${snapshot}^`)
  return { ...code, head, index: head, files: snapshot }
}

async function commitIndex(git: Git, head: string): Promise<string> {
  const tree = await git(['write-tree'])
  if (tree === (await git(['rev-parse', `${head}^{tree}`]))) return head
  return (await git(['commit-tree', '-p', head, '-m', 'Changes that were not committed', tree.trim()])).trim()
}
