// A checkout in the form in which it travels: commits alone, for what is staged and what is only on disk too.
import fs from 'node:fs'
import os from 'node:os'
import path from 'node:path'
import { z } from 'zod'
import { AUTHOR, branchesOf, inertGit, itemsOf, refsOf, type Git } from '../../git/index.js'
import type { Repository } from './repository.js'

export const commitSchema = z.string().regex(/^([0-9a-f]{40}|[0-9a-f]{64})$/)
const branchSchema = z.string().regex(/^[^\s\0]+$/)

export const codeSchema = z.object({
  head: commitSchema,
  branch: branchSchema.nullable(),
  /** The commits that hold the index and the files on disk. In a clean checkout both are `head`. */
  index: commitSchema,
  files: commitSchema,
  branches: z.record(branchSchema, commitSchema),
  /** Snapshots, and other commits that the journal may name. */
  pinned: z.array(commitSchema),
})

export type Code = z.infer<typeof codeSchema>

/** A path that is not as HEAD has it, with git's two letters for how. */
export interface Change {
  name: string
  state: string
}

export function commitsOf({ head, index, files, branches, pinned }: Code): string[] {
  return [...new Set([head, index, files, ...Object.values(branches), ...pinned])]
}

/** What is not committed, but for untracked files that travel by other means. */
export async function changesIn({ git }: Repository, carried: ReadonlySet<string> = new Set()): Promise<Change[]> {
  const flags = ['--porcelain', '-z', '--no-renames', '--untracked-files=all', '--ignore-submodules=all']
  return itemsOf(await git(['status', ...flags]))
    .map((entry) => ({ state: entry.slice(0, 2), name: entry.slice(3) }))
    .filter(({ state, name }) => state !== '??' || !(carried.has(name) || name.endsWith('/')))
}

/** HEAD as it is committed, with the branches and pins of these runs. */
export async function committedCode(repository: Repository, runIds: readonly string[]): Promise<Code> {
  const head = await repository.line('rev-parse', 'HEAD')
  const ref = await repository.line('rev-parse', '--symbolic-full-name', 'HEAD')
  const branch = ref === 'HEAD' ? null : ref.replace('refs/heads/', '')
  const code: Code = { head, branch, index: head, files: head, branches: {}, pinned: [] }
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

/** Adds what is not committed. It uses an index of its own, so the checkout stays as it is. */
export async function withChanges(repository: Repository, code: Code, changes: readonly Change[]): Promise<Code> {
  if (changes.length === 0) return code
  const scratch = fs.mkdtempSync(path.join(os.tmpdir(), 'stepbook-'))
  try {
    const own = path.join(scratch, 'index')
    const real = path.resolve(repository.top, await repository.line('rev-parse', '--git-path', 'index'))
    if (fs.existsSync(real)) fs.cpSync(real, own, { preserveTimestamps: true })
    // With a fixed date, the same files make the same commit.
    const date = `@${await repository.line('show', '--no-patch', '--format=%ct', code.head)} +0000`
    const env = { GIT_INDEX_FILE: own, GIT_AUTHOR_DATE: date, GIT_COMMITTER_DATE: date }
    const git = await inertGit(repository.top, AUTHOR, env)

    // An index with conflicts is no tree.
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

/** Fills an empty checkout, whose HEAD is set, with the files and the index. */
export async function checkOut(git: Git, { index, files }: Code): Promise<void> {
  await git(['read-tree', '--reset', '-u', files])
  if (index !== files) await git(['read-tree', '--reset', index])
}

async function commitIndex(git: Git, head: string): Promise<string> {
  const tree = await git(['write-tree'])
  if (tree === (await git(['rev-parse', `${head}^{tree}`]))) return head
  return (await git(['commit-tree', '-p', head, '-m', 'Changes that were not committed', tree.trim()])).trim()
}
