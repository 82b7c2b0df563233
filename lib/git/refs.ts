// Where a run keeps things in the user's repository. All that is under these names goes with the run when it moves.
import type { Git } from './git.js'

/** The settings for a commit that Stepbook makes. */
export const AUTHOR = ['user.name=Stepbook', 'user.email=stepbook@localhost']

/** The folder of refs that is the run's own. */
export function refsOf(runId: string): string {
  return `refs/stepbook/${runId.replaceAll('.', '_')}`
}

/** The ref that keeps one commit from being collected. */
export function pinOf(runId: string, commit: string): string {
  return `${refsOf(runId)}/${commit}`
}

/** Keeps a commit for as long as the refs of the run are kept. */
export async function pin(git: Git, runId: string, commit: string): Promise<void> {
  await git(['update-ref', pinOf(runId, commit), commit])
}

/** The folder of the branches that a run makes for people to look at. */
export function branchesOf(runId: string): string {
  return `stepbook/${slugOf(runId)}`
}

/** A name as it may stand in a branch's or a file's. */
export function slugOf(name: string): string {
  return name.replace(/[^\p{L}\p{N}_]+/gu, '-')
}
