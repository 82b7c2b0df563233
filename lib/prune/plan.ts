import fs from 'node:fs'
import path from 'node:path'
import { codeOf, Refusal } from '../errors.js'
import { branchesOf, gitDataAround, refsUnder, registrationOf } from '../git/index.js'
import { hasJournal, runFolder, storeFor, type RunStore } from '../run/index.js'
import { Census, realPlace, type KnownRun, type Users } from './census.js'
import { repositoriesIn, storesInside } from './contents.js'
import { LeftoverFinder, lossesOf, NO_LEFTOVERS, type Leftovers } from './leftovers.js'

/** Which runs to remove. A run must match all that is given. */
export interface Selection {
  /** Each is a whole id, a sweep's name, or `PREFIX*` for all that begin so. */
  runs?: readonly string[]
  statuses?: readonly string[]
  tags?: Record<string, string>
  /** The time that must have passed since its last record. */
  idleSeconds?: number
}

export interface Removal {
  run: KnownRun
  leftovers: Leftovers
  losses: { place: string; what: string }[]
}

export interface Plan {
  /** In an order in which they can go. */
  removals: Removal[]
  /** The runs that match and must stay. `wasNamed` is set for one that was asked for by its id. */
  kept: { id: string; reason: string; wasNamed: boolean }[]
}

const IN_USE: Partial<Record<KnownRun['status'], string>> = {
  running: 'it is running',
  waiting: 'it is waiting. Cancel it first',
  remote: 'another machine or store has it',
}

/** In a run's folder: what a fork has its own copy of, or has no use for. */
const NOT_FOR_FORKS = /^(journal\.ndjson|values|inbox|intents|running|empty|(output|printed)\.log|lock-.*|\..*)$/

/** Decides what would go, and changes nothing. */
export async function planPrune(census: Census, selection: Selection): Promise<Plan> {
  const { store } = census
  const { runs: given = [], statuses, tags = {}, idleSeconds } = selection
  const { runs, damaged, users } = await census.take()
  const prefixes = given.flatMap((each) => (each.endsWith('*') ? each.slice(0, -1) : []))
  // A run's own id comes first, should a sweep have the same name.
  const sweeps = given.filter((name) => runs.some(({ sweep }) => sweep === name) && runs.every(({ id }) => id !== name))
  const ids = given.filter((each) => !each.endsWith('*') && !sweeps.includes(each))
  const named = new Set(await Promise.all(ids.map((id) => wholeId(store, id))))
  const hasId = (id: string): boolean =>
    given.length === 0 || named.has(id) || prefixes.some((prefix) => id.startsWith(prefix))
  const matches = (run: KnownRun): boolean =>
    (hasId(run.id) || sweeps.some((name) => name === run.sweep)) &&
    (!statuses || statuses.includes(run.status)) &&
    Object.entries(tags).every(([key, value]) => run.tags[key] === value) &&
    (!idleSeconds || Date.now() - Date.parse(run.activeAt) >= idleSeconds * 1000)

  // A sweep's results are its runs, so one that is not over would come out with some missing.
  const unfinished = new Map(runs.filter(({ sweep, status }) => sweep && IN_USE[status]).map((run) => [run.sweep, run]))
  const whySweepNeeds = ({ id, sweep }: KnownRun): string | undefined => {
    const other = named.has(id) ? undefined : unfinished.get(sweep)
    return other && `its sweep is not over: run ${other.id} is ${other.status}`
  }
  const finder = new LeftoverFinder(store.dir)
  const plan: Plan = { removals: [], kept: [] }
  const keep = (id: string, reason: string): unknown => plan.kept.push({ id, reason, wasNamed: named.has(id) })
  for (const run of runs.filter(matches)) {
    const reason = (await whyKept(store, run, users)) ?? whySweepNeeds(run)
    if (reason !== undefined) {
      keep(run.id, reason)
      continue
    }
    const hasFiles = ownsLocalFiles(store, run.id)
    const leftovers = hasFiles ? await finder.of(run, users) : NO_LEFTOVERS
    const losses = hasFiles ? await lossesOf(run, runFolder(store.dir, run.id), leftovers) : []
    plan.removals.push({ run, leftovers, losses })
    users.takeOut(run)
  }
  // It may be a run of a later version, or one that is waiting or remote.
  for (const { id, why } of damaged) if (hasId(id)) keep(id, `it cannot be read: ${why.replace(/\.$/, '')}`)
  return plan
}

/** Other commands take a prefix of one id. Here that would remove `run-10` when `run-1` is already gone. */
async function wholeId(store: RunStore, given: string): Promise<string> {
  const id = await store.find(given).catch((error: unknown) => {
    if (codeOf(error) !== 'no_such_run') throw error
  })
  if (id === given) return id
  const advice = `Give a whole id, a sweep's name, or '${given}*' for all that begin so.`
  throw new Refusal('no_such_run', `there is no run "${given}" in ${store.location}. ${advice}`)
}

/** Why a run must stay while these others do, if it must. */
export async function whyKept(store: RunStore, run: KnownRun, users: Users): Promise<string | undefined> {
  if (IN_USE[run.status]) return IN_USE[run.status]
  const folder = realPlace(runFolder(store.dir, run.id))
  const fork = users.other(folder, run)
  // A fork of a fork may name only the run before it, which is then its only link to the earlier ones.
  const needed = fork !== undefined && users.lineageOf(run).find((each) => hasMoreThanRecords(store.dir, each))
  if (needed) return `run ${fork} still needs ${needed === run ? 'its' : "its original's"} files or commits`

  for (const { folder: worktree } of run.worktrees) {
    const user = users.other(worktree, run)
    if (user !== undefined) return `run ${user} works in its worktree`
    if (registrationOf(worktree)?.isLocked) return 'its worktree is locked. Unlock that with "git worktree unlock"'
    const guest = await runInUseInside(worktree)
    if (guest !== undefined) return guest
  }
  return run.hasClimbed ? await resultInside(run, [folder, ...run.worktrees.map((each) => each.folder)]) : undefined
}

/** A run that was copied to a database has left its original in the folder, and the files are still that one's. */
export function ownsLocalFiles({ url, dir }: RunStore, id: string): boolean {
  return url === undefined || !hasJournal(runFolder(dir, id))
}

/** A fork copies records and values. The logs, data, snapshots and commits that those name stay the original's. */
function hasMoreThanRecords(dir: string, run: KnownRun): boolean {
  const folder = runFolder(dir, run.id)
  const names = fs.existsSync(folder) ? fs.readdirSync(folder) : []
  const hasCommits = run.hasSnapshots || run.hasClimbed || run.wasFetched
  return hasCommits || names.some((name) => !NOT_FOR_FORKS.test(name))
}

/** A run that was started from inside a worktree is stored there, and would go with it. */
async function runInUseInside(worktree: string): Promise<string | undefined> {
  for (const dir of storesInside(worktree)) {
    const { runs } = await new Census(await storeFor({ dir })).take()
    const run = runs.find(({ status }) => IN_USE[status])
    if (run) return `run ${run.id} is ${run.status}, and is stored in ${dir}`
  }
  return undefined
}

/** A flow may make the repository that it climbs in, inside a folder that would go. */
async function resultInside({ id }: KnownRun, folders: string[]): Promise<string | undefined> {
  for (const top of folders.flatMap(repositoriesIn)) {
    const gitData = await gitDataAround(path.join(top, '.git'))
    const [branch] = gitData === undefined ? [] : await refsUnder(gitData, `refs/heads/${branchesOf(id)}`)
    if (branch) return `its result, ${branch.replace('refs/heads/', '')}, is in ${top}. Move or delete that first`
  }
  return undefined
}
