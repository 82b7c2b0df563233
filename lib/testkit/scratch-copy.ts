import fs from 'node:fs'
import path from 'node:path'
import { messageOf, Refusal } from '../errors.js'
import { statsOf } from '../paths.js'
import { removeFolder } from '../temporary.js'

/** Installed packages have many files, which are replaced rather than edited, so hard links are enough. */
const INSTALLED = new Set(['node_modules', '.venv'])

/** Copies a workspace for a rehearsal or a sweep run to work in, skipping the folders in `excluded`. */
export function scratchCopy(from: string, to: string, excluded: readonly string[]): void {
  try {
    copyFolder(from, to, { excluded, workspace: fs.realpathSync(from), copy: to }, false)
  } catch (error) {
    const advice = 'Give --workspace a folder with only what the flow needs.'
    throw new Refusal('bad_workspace', `cannot copy the workspace ${from}: ${messageOf(error)}. ${advice}`)
  }
}

/** Saves a copy of `folder` in `store`, and returns a function that restores it. */
export function checkpoint(folder: string, store: string): () => void {
  const stamps = new Map<string, string>()
  mirror(folder, store, stamps, false)
  return () => mirror(store, folder, stamps, false)
}

/** Syncs `to` with `from`. A file is skipped if its stamp is unchanged since it was last copied. */
function mirror(from: string, to: string, stamps: Map<string, string>, link: boolean): void {
  if (!statsOf(to)?.isDirectory()) {
    removeFolder(to)
    fs.mkdirSync(to)
  }
  const names = new Set(fs.readdirSync(from))
  for (const name of fs.readdirSync(to)) if (!names.has(name)) removeFolder(path.join(to, name))
  for (const name of names) {
    const [source, target] = [path.join(from, name), path.join(to, name)]
    const wanted = fs.lstatSync(source)
    if (wanted.isDirectory()) mirror(source, target, stamps, link || INSTALLED.has(name))
    else if (stamps.get(target) !== stampOf(target)) {
      removeFolder(target)
      if (wanted.isSymbolicLink()) fs.symlinkSync(fs.readlinkSync(source), target)
      else if (wanted.isFile()) copyFile(source, target, link)
      else continue
      if (!link) fs.lutimesSync(target, wanted.atimeMs / 1000, wanted.mtimeMs / 1000)
      for (const file of [source, target]) stamps.set(file, stampOf(file))
    }
  }
}

/** Size and mtime alone would not distinguish a file from one that was created with it and then renamed over it. */
function stampOf(file: string): string {
  const stats = statsOf(file)
  return stats ? [stats.ino, stats.size, stats.mtimeMs, stats.ctimeMs].join() : 'absent'
}

interface Job {
  excluded: readonly string[]
  workspace: string
  copy: string
}

function copyFolder(from: string, to: string, job: Job, link: boolean): void {
  fs.mkdirSync(to, { recursive: true })
  for (const entry of fs.readdirSync(from, { withFileTypes: true })) {
    const [source, target] = [path.join(from, entry.name), path.join(to, entry.name)]
    if (job.excluded.includes(source)) continue
    if (entry.isDirectory()) copyFolder(source, target, job, link || INSTALLED.has(entry.name))
    else if (entry.isSymbolicLink()) fs.symlinkSync(destinationOf(source, target, job), target)
    // A `.git` file points to the real repository, which a commit in the copy would change.
    else if (entry.isFile() && entry.name !== '.git') copyFile(source, target, link)
  }
}

/** A link into the workspace must point into the copy, and a link out of it must keep its original target. */
function destinationOf(source: string, target: string, { workspace, copy }: Job): string {
  const named = path.resolve(fs.realpathSync(path.dirname(source)), fs.readlinkSync(source))
  const inside = [named, fs.existsSync(source) ? fs.realpathSync(source) : named]
    .map((place) => path.relative(workspace, place))
    .find((place) => place.split(path.sep)[0] !== '..')
  return inside === undefined ? named : path.relative(path.dirname(target), path.join(copy, inside)) || '.'
}

function copyFile(source: string, target: string, link: boolean): void {
  try {
    if (link) return fs.linkSync(source, target)
  } catch {
    // The temporary folder is on another file system.
  }
  fs.copyFileSync(source, target, fs.constants.COPYFILE_FICLONE)
}
