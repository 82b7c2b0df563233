import fs from 'node:fs'
import { codeOf, messageOf, StepbookError } from '../errors.js'
import { deleteRefs, registrationOf, unregisterWorktree } from '../git/index.js'
import { GRACE_SECONDS, isMark, ProcessTree } from '../process/index.js'
import { discard, emptyTrash, relinkLatest, runFolder, runningFolderOf, type RunStore } from '../run/index.js'
import type { Census, KnownRun, Users } from './census.js'
import { LeftoverFinder, type Leftovers } from './leftovers.js'
import { ownsLocalFiles, whyKept } from './plan.js'

/** Forks take no lock on their originals, so a long prune keeps looking for new ones. */
const LOOK_AGAIN_MS = 2000
const CHANGED = 'it has been resumed since it was listed'

/**
 * Removes the runs of a plan, in its order. Time has passed since that was made, so each is checked again. Resolves with
 * why each that stays does, by its id.
 */
export async function removeRuns(census: Census, runs: readonly KnownRun[]): Promise<Map<string, string>> {
  const { store } = census
  const kept = new Map<string, string>()
  const look = async (): Promise<{ users: Users; finder: LeftoverFinder; at: number }> => ({
    users: (await census.take()).users,
    finder: new LeftoverFinder(store.dir),
    at: performance.now(),
  })
  let seen = await look()
  for (const run of runs) {
    if (performance.now() - seen.at > LOOK_AGAIN_MS) seen = await look()
    const reason = await removeRun(store, run, seen.users, seen.finder).catch(whyFailed)
    if (reason === undefined) seen.users.takeOut(run)
    else kept.set(run.id, reason)
  }
  relinkLatest(store.dir)
  return kept
}

/** Clears away what a prune that was killed has left, and no run names any more. */
export function finishEarlierPrune({ dir }: RunStore): void {
  emptyTrash(dir)
  relinkLatest(dir)
}

/** The journal goes last. So after a kill the run is still there to name what is left, and another prune finishes. */
async function removeRun(
  store: RunStore,
  run: KnownRun,
  users: Users,
  finder: LeftoverFinder,
): Promise<string | undefined> {
  let hasChanged = false
  const locked = await store.open(run.id, ({ seq, type, at }) => {
    // A record that a crash left only in a twin is read now, and is no change.
    hasChanged ||= seq === 1 ? at !== run.startedAt : seq > run.lastSeq && type === 'resume'
  })
  locked.keepAlive(() => undefined)
  try {
    const reason = hasChanged ? CHANGED : await whyKept(store, run, users)
    if (reason !== undefined) return reason
    if (ownsLocalFiles(store, run.id)) {
      await endCommands(locked.folder)
      await removeLeftovers(store.dir, await finder.of(run, users))
      if (store.url !== undefined) await discard(store.dir, runFolder(store.dir, run.id))
    }
    locked.assertHeld()
    await store.remove(run.id)
    return undefined
  } finally {
    await locked.release()
  }
}

/** The commands of a run that has crashed may be going still, and only its folder says which they are. */
async function endCommands(folder: string): Promise<void> {
  const running = runningFolderOf(folder)
  for (const mark of fs.existsSync(running) ? fs.readdirSync(running).filter(isMark) : []) {
    const survivors = await new ProcessTree(mark).end(GRACE_SECONDS.timeout)
    if (survivors.length === 0) continue
    throw new StepbookError('command_survives', `it left pid ${survivors.join(', ')}, which KILL does not end`)
  }
}

/** The refs go first, since a worktree may be all that leads to their repository. */
async function removeLeftovers(dir: string, { repositories, worktrees, checkouts }: Leftovers): Promise<void> {
  for (const { gitData, refs } of repositories) if (refs.length > 0) await deleteRefs(gitData, refs)
  for (const { folder, madeAt } of worktrees) {
    const registration = registrationOf(folder)
    await discard(dir, folder, async () => {
      if (registration) await unregisterWorktree(registration.gitData, folder)
      else for (const { gitData } of repositories) await unregisterWorktree(gitData, madeAt)
    })
  }
  for (const folder of checkouts) await discard(dir, folder)
}

/** A run that another prune has just removed is no failure. */
function whyFailed(error: unknown): string | undefined {
  if (codeOf(error) === 'locked') return 'another process has it'
  return codeOf(error) === 'no_such_run' ? undefined : messageOf(error).replace(/\.$/, '')
}
