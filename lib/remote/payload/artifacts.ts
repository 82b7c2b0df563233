// Artifacts are the files of a workspace that are sent outside git: those that the envelope names, and a climb's
// checkouts.
import fs from 'node:fs'
import path from 'node:path'
import picomatch from 'picomatch'
import { CHECKOUTS } from '../../git/index.js'
import { isWithin, statsOf } from '../../paths.js'
import { storesIn, type Settings } from '../../run/index.js'
import { copyFile, fileEntryOf, makeRoomFor, namesIn, type FileEntry } from './files.js'

/** The artifacts that a run's workspace has now, by their paths in it. No link is followed. */
export function artifactsOf(id: string, { workspace, dir, envelope }: Settings): string[] {
  const globs = (envelope.artifacts ?? []).map((glob) => glob.replace(/^(!?)\.\//, '$1').replace(/\/+$/, ''))
  const unwanted = globs.filter((glob) => glob.startsWith('!')).map((glob) => glob.slice(1))
  const wanted = globs.filter((glob) => !glob.startsWith('!'))
  const isOwn = (name: string): boolean => name === '.stepbook' || storesIn(dir).includes(path.join(workspace, name))
  const named = matching(workspace, wanted, unwanted, (name) => !isOwn(name))
  const checkouts = matching(workspace, [`${CHECKOUTS}/${id}-*`], [])
  const marker = `${CHECKOUTS}/.gitignore`
  return [
    ...named,
    ...checkouts,
    ...(checkouts.length > 0 && fs.existsSync(path.join(workspace, marker)) ? [marker] : []),
  ]
}

export interface Artifacts {
  files: FileEntry[]
  /** Where each link leads. */
  links: Record<string, string>
}

/** Skips any that a running flow has removed since it was listed. */
export function describeArtifacts(workspace: string, names: readonly string[]): Artifacts {
  const artifacts: Artifacts = { files: [], links: {} }
  for (const name of names.toSorted()) {
    const stats = statsOf(path.join(workspace, name))
    if (stats?.isSymbolicLink()) artifacts.links[name] = fs.readlinkSync(path.join(workspace, name))
    else if (stats) artifacts.files.push(fileEntryOf(name, stats))
  }
  return artifacts
}

/** Copies a folder of artifacts into a workspace. The links come last, so that nothing is written through one. */
export function placeArtifacts(from: string, links: Record<string, string>, workspace: string): void {
  const freed = (name: string): string => {
    const place = makeRoomFor(workspace, name)
    fs.rmSync(place, { force: true })
    return place
  }
  for (const name of namesIn(from)) copyFile(path.join(from, name), freed(name))
  for (const [name, target] of Object.entries(links)) fs.symlinkSync(target, freed(name))
}

function matching(root: string, wanted: string[], unwanted: string[], enter = (_name: string) => true): string[] {
  // A folder includes everything in it.
  const withContents = (globs: string[]): string[] => globs.flatMap((glob) => [glob, `${glob}/**`])
  const matches = picomatch(withContents(wanted), { dot: true, flags: 's', ignore: withContents(unwanted) })
  const bases = wanted.map((glob) => path.posix.join('/', picomatch.scan(glob, { unescape: true }).base))
  const isOnTheWay = (name: string): boolean =>
    bases.some((base) => isWithin(base, `/${name}`) || isWithin(`/${name}`, base))
  return [...namesIn(root, (name) => enter(name) && isOnTheWay(name))].filter((name) => matches(name))
}
