// The refs that a run owns in the user's repository. Everything under these names moves with the run.
import type { Git } from './git.js'

export const AUTHOR_EMAIL = 'stepbook@localhost'

/** The settings for a commit that Stepbook makes. */
export const AUTHOR = ['user.name=Stepbook', `user.email=${AUTHOR_EMAIL}`]

/** The run's private ref namespace. */
export function refsOf(runId: string): string {
  return `refs/stepbook/${runId.replaceAll('.', '_')}`
}

/** The ref that protects one commit from garbage collection. */
export function pinOf(runId: string, commit: string): string {
  return `${refsOf(runId)}/${commit}`
}

/** Protects a commit from garbage collection for as long as the run's refs exist. */
export async function pin(git: Git, runId: string, commit: string): Promise<void> {
  await git(['update-ref', pinOf(runId, commit), commit])
}

/** The namespace of the branches that a run creates for review. */
export function branchesOf(runId: string): string {
  return `stepbook/${slugOf(runId)}`
}

/** Makes a name safe for use in a branch name or a file name. */
export function slugOf(name: string): string {
  return name.replace(/[^\p{L}\p{N}_]+/gu, '-')
}
