// Publishes a run's commits as branches in the user's repository, without ever losing the user's own commits.
import { messageOf, StepbookError } from '../errors.js'
import { commitsOf, type CheckoutState } from './checkout-state.js'
import { hardenedGit, itemsOf, readOnlyGit } from './git.js'
import { AUTHOR_EMAIL, branchesOf, refsOf } from './refs.js'
import type { Repository } from './repository.js'

/** Moves a branch to a commit, or creates it. Throws if that would drop a commit that Stepbook did not make. */
export async function advanceBranch(repository: string, branch: string, commit: string): Promise<void> {
  const read = readOnlyGit(repository)
  const tip = (await read(['for-each-ref', '--format=%(objectname)', `refs/heads/${branch}`])).trim()
  const shared = tip === '' || tip === commit ? tip : (await read(['merge-base', tip, commit])).trim()
  if (shared === commit) return
  const committers = shared === tip ? [] : itemsOf(await read(['log', '-z', '--format=%ce', `${commit}..${tip}`]))
  if (committers.some((email) => email !== AUTHOR_EMAIL)) {
    throw new StepbookError(
      'branch_moved',
      `the branch ${branch} has commits of someone else's. Rename it, and resume.`,
    )
  }
  const git = await hardenedGit(repository)
  await git(['branch', '--force', branch, commit]).catch((error: unknown) => {
    const advice = 'Switch to another branch, or rename the one that is in the way, and resume.'
    throw new StepbookError('branch_blocked', `the branch ${branch} cannot be moved. ${advice}\n${messageOf(error)}`)
  })
}

/**
 * Points the run's refs at a fetched checkout, and advances the branches that the run created for review. Calls
 * `onNote` for any that cannot be advanced.
 */
export async function updateRunRefs(
  repository: Repository,
  runId: string,
  code: CheckoutState,
  onNote?: (message: string) => void,
): Promise<void> {
  const refs = refsOf(runId)
  const stale = Object.keys(await repository.refsIn(`${refs}/branches`))
  await repository.pin(runId, commitsOf(code))
  await repository.setRefs(stale.map((name) => [`${refs}/branches/${name}`, null]))
  await repository.setRefs([
    [`${refs}/head`, code.head],
    [`${refs}/workspace`, code.files],
    ...Object.entries(code.branches).map(([name, commit]) => [`${refs}/branches/${name}`, commit] as const),
  ])
  for (const [name, commit] of Object.entries(code.branches)) {
    if (!name.startsWith(`${branchesOf(runId)}/`)) continue
    await advanceBranch(repository.top, name, commit).catch((error: unknown) =>
      onNote?.(`The run's commits are at ${refs}/branches/${name}, since ${messageOf(error)}`),
    )
  }
}
