import { codeOf } from '../errors.js'
import { gitIn, type Git } from '../git/index.js'
import type { StepHandle } from '../run/index.js'
import type { Bounds } from './bounds.js'

/** Runs a query in the workspace. Returns undefined if there is no git or no repository, as commands need neither. */
export async function askGit<Answer>(
  { signal }: StepHandle,
  { workspace, tainted }: Bounds,
  query: (git: Git, folder: string) => Promise<Answer>,
): Promise<Answer | undefined> {
  try {
    return await query(gitIn({ folder: workspace, tainted, signal }), workspace)
  } catch (error) {
    if (codeOf(error) === 'git_failed' || codeOf(error) === 'no_such_program') return undefined
    throw error
  }
}
