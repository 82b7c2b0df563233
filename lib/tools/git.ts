import { z } from 'zod'
import { builtInTool } from '../agent/index.js'
import { currentStep } from '../run/index.js'
import { add, checkout, commit, createBranch } from './git/changing.js'
import { branches, diff, log, status } from './git/reading.js'
import { Repository } from './git/repository.js'
import { restore } from './git/restore.js'
import { ordinal } from './page.js'

const path = z.string().optional()
const offset = ordinal.optional()
const ref = z.string().refine((name) => /^[^\s:-][^\s:]*$/.test(name), 'it must name a branch or a commit')

function inRepository<Input>(
  act: (repository: Repository, input: Input) => Promise<string>,
): (input: Input) => Promise<string> {
  return async (input) => act(await Repository.open(currentStep()), input)
}

/** Tools for the workspace's part of its git repository. They run no hook or filter, and use no network. */
export const git = {
  status: builtInTool({
    name: 'git.status',
    description: 'Show the branch, and the files that are changed, staged or untracked.',
    input: z.object({ offset }),
    readOnly: true,
    run: inRepository(status),
  }),

  diff: builtInTool({
    name: 'git.diff',
    description: 'Show unstaged changes to tracked files, or staged ones, or those since the commit ref.',
    input: z.object({ path, staged: z.boolean().optional(), ref: ref.optional(), offset }),
    readOnly: true,
    run: inRepository(diff),
  }),

  log: builtInTool({
    name: 'git.log',
    description: 'List the latest commits, 20 unless limit is given.',
    input: z.object({ path, limit: ordinal.optional(), offset }),
    readOnly: true,
    run: inRepository(log),
  }),

  add: builtInTool({
    name: 'git.add',
    description: 'Stage the changes in these files or folders.',
    input: z.object({ paths: z.array(z.string()).min(1) }),
    run: inRepository(add),
  }),

  commit: builtInTool({
    name: 'git.commit',
    description: 'Commit what is staged.',
    input: z.object({ message: z.string().min(1) }),
    run: inRepository(commit),
  }),

  branch: builtInTool({
    name: 'git.branch',
    description: 'List the branches, or create one with this name.',
    input: z.object({ name: ref.optional() }),
    run: inRepository((repository, { name }) => (name ? createBranch(repository, name) : branches(repository))),
  }),

  checkout: builtInTool({
    name: 'git.checkout',
    description: 'Switch to a branch.',
    input: z.object({ branch: ref }),
    run: inRepository(checkout),
  }),

  /** Discards changes. It must be named: `Object.values(git)` and `{ ...git }` leave it out. */
  restore: builtInTool({
    name: 'git.restore',
    description:
      'Discard the unstaged changes in these files or folders, and bring back deleted files. With ref, such as HEAD, ' +
      'restore them as that commit has them, and discard staged changes too.',
    input: z.object({ paths: z.array(z.string()).min(1), ref: ref.optional() }),
    run: inRepository(restore),
  }),
}

// A flow that passes `Object.values(git)` must keep the tools that its envelope allows and its runs have recorded.
Object.defineProperty(git, 'restore', { enumerable: false })
