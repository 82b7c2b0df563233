import fs from 'node:fs'
import path from 'node:path'
import { listRuns, runFlow, step } from 'stepbook'
import { Census, planPrune, removeRuns } from '#lib/prune/index.js'
import { forkRun, loadRun, storeFor } from '#lib/run/index.js'
import { initRepository } from './git.js'
import { project } from './project.js'
import { ROOMY } from './run.js'

/** Plans a prune of a store. `remove` carries it out, and returns why each run that then stays does. */
export async function planFor(options, selection = {}) {
  const census = new Census(await storeFor(options))
  const { removals, kept } = await planPrune(census, selection)
  const runs = removals.map(({ run }) => run)
  return {
    ids: runs.map(({ id }) => id).sort(),
    losses: removals.flatMap(({ losses }) => losses.map(({ what }) => what)),
    kept: Object.fromEntries(kept.map(({ id, reason }) => [id, reason])),
    remove: async () => Object.fromEntries(await removeRuns(census, runs)),
  }
}

/** Writes a file in each of its two steps. */
export async function writer() {
  for (const name of ['a', 'b']) await step(name, (_, { workspace }) => fs.writeFileSync(`${workspace}/${name}`, name))
}

/** A project, in git if `inGit` is set, with short ways to make runs in it and to see what is left. */
export function withRuns(t, { files, inGit = false, store } = {}) {
  const p = project(t, files)
  const dir = path.join(p.cwd, '.stepbook')
  const git = inGit && initRepository(p.cwd)
  return {
    ...p,
    dir,
    git,
    make: (id, flow = () => 1, options) =>
      runFlow(flow, { id, dir, store, workspace: p.cwd, envelope: ROOMY, ...options }),
    fork: async (original, id, flow = writer, from = 'b') =>
      forkRun(await loadRun(`${dir}/runs/${original}`), flow, { from, id, dir }),
    plan: (selection) => planFor({ dir, store }, selection),
    left: async () => (await listRuns({ dir, store })).map(({ id }) => id).sort(),
    refs: () => git('for-each-ref', '--format=%(refname)').split('\n'),
    worktrees: () =>
      [...git('worktree', 'list', '--porcelain').matchAll(/^worktree .*\/worktrees\/(.*)/gm)].map(([, name]) => name),
  }
}
