// What a run has left on this machine outside its own folder, and what of that exists nowhere else.
import fs from 'node:fs'
import path from 'node:path'
import { plural } from '../formats/numbers.js'
import { listOf } from '../formats/phrases.js'
import {
  CHECKOUTS,
  countUnbranched,
  gitDataAround,
  refsOf,
  refsUnder,
  registrationOf,
  uncommittedAmong,
} from '../git/index.js'
import { memoize } from '../memoize.js'
import { realPath } from '../paths.js'
import { runIds } from '../run/index.js'
import { realPlace, type KnownRun, type Users, type Worktree } from './census.js'
import { filesIn, repositoriesIn, storesInside, writtenSince } from './contents.js'

export interface Leftovers {
  worktrees: Worktree[]
  /** The git data of each repository that the run has worked in, with the private refs that go from it. */
  repositories: { gitData: string; refs: string[] }[]
  /** What a climb that did not finish has left. */
  checkouts: string[]
}

export const NO_LEFTOVERS: Leftovers = { worktrees: [], repositories: [], checkouts: [] }

/** Many runs share a workspace, so this looks at each one once. Make a new one to look again. */
export class LeftoverFinder {
  private readonly nestedIn = memoize(repositoriesIn)
  private readonly gitDataAround = memoize(gitDataAround)
  private readonly refsIn = memoize((gitData: string) => refsUnder(gitData, path.dirname(refsOf('any'))))

  constructor(private readonly dir: string) {}

  /** Refs that the run shares with others, as the runs of a sweep do, go with the last of them. */
  async of(run: KnownRun, users: Users): Promise<Leftovers> {
    // A climb may have a repository of its own inside the workspace, and the journal does not name that.
    const places = run.workspaces.flatMap((each) => [each, ...(run.hasClimbed ? this.nestedIn(realPath(each)) : [])])
    // A worktree that has been deleted by hand no longer tells which repository it was of.
    const project = run.worktrees.length > 0 ? [path.dirname(this.dir)] : []
    const found = [
      ...run.worktrees.map(({ folder }) => registrationOf(folder)?.gitData),
      ...(await Promise.all([...places, ...project].map(this.gitDataAround))),
    ].filter((each) => each !== undefined)

    const namespaces = run.namespaces.filter((each) => !users.other(each, run))
    const isOwn = (ref: string): boolean => namespaces.some((namespace) => ref.startsWith(`${namespace}/`))
    const withRefs = async (gitData: string): Promise<Leftovers['repositories'][number]> => ({
      gitData,
      refs: (await this.refsIn(gitData)).filter(isOwn),
    })
    return {
      worktrees: run.worktrees,
      repositories: await Promise.all([...new Set(found)].map(withRefs)),
      checkouts: [...new Set(places.flatMap((place) => checkoutsIn(place, run.id)))],
    }
  }
}

/** The work that would be lost with a run, by the folder or the refs that hold it. */
export async function lossesOf(
  run: KnownRun,
  folder: string,
  { worktrees, repositories }: Leftovers,
): Promise<{ place: string; what: string }[]> {
  const losses: { place: string; what: string }[] = []
  const noteCommits = (place: string, commits: number): unknown =>
    commits > 0 && losses.push({ place, what: `${plural(commits, 'commit')} on no branch` })

  for (const { folder: place } of worktrees) {
    const isGit = registrationOf(place) !== undefined
    // It began as a copy of files that are elsewhere too, committed or not.
    const written = writtenSince(place, run.startedAt)
    const files = isGit && written.length > 0 ? await uncommittedAmong(place, written).catch(() => written) : written
    if (files.length > 0) losses.push({ place, what: `changes to ${listOf(files)}` })
    if (isGit) noteCommits(place, await countUnbranched(place, ['HEAD']))
    const nested = repositoriesIn(place).map((top) => path.relative(place, top) || '.')
    if (nested.length > 0) losses.push({ place, what: `the git repositories in ${listOf(nested)}` })
    const guests = storesInside(place).flatMap((dir) => runIds(dir))
    if (guests.length > 0) losses.push({ place, what: `the runs that are stored there, ${listOf(guests)}` })
  }
  const names = run.hasClimbed && fs.existsSync(folder) ? fs.readdirSync(folder) : []
  for (const name of names.filter((each) => each.endsWith('.files'))) {
    losses.push({ place: path.join(folder, name), what: "what the winner's last training wrote" })
  }
  if (!run.wasFetched) return losses

  for (const { gitData, refs } of repositories) {
    const fetched = refs.filter((ref) => !/\/[0-9a-f]{40,}$/.test(ref))
    if (fetched.length > 0) noteCommits(refsOf(run.id), await countUnbranched(gitData, fetched))
  }
  const place = path.join(folder, 'artifacts')
  const artifacts = filesIn(place)
  return artifacts.length > 0 ? [...losses, { place, what: `the fetched files ${listOf(artifacts)}` }] : losses
}

/** A run's folders there are named `RUN-NAME`. The name has no hyphen, so `a-2-NAME` is not run `a`'s. */
function checkoutsIn(workspace: string, id: string): string[] {
  const folder = path.join(workspace, CHECKOUTS)
  if (!fs.existsSync(folder)) return []
  return fs
    .readdirSync(folder)
    .filter((name) => /^(.+)-[^-]+$/.exec(name)?.[1] === id)
    .map((name) => realPlace(path.join(folder, name)))
}
