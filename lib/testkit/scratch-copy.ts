import fs from 'node:fs'
import path from 'node:path'

/** Installed packages are many, and are replaced rather than edited, so hard links will do for them. */
const INSTALLED = new Set(['node_modules', '.venv'])

/** Copies a workspace for a rehearsal to work in, without the folders in `leftOut`. */
export function scratchCopy(from: string, to: string, leftOut: readonly string[]): void {
  copyFolder(from, to, { leftOut, workspace: fs.realpathSync(from), copy: to }, false)
}

interface Job {
  leftOut: readonly string[]
  workspace: string
  copy: string
}

function copyFolder(from: string, to: string, job: Job, link: boolean): void {
  fs.mkdirSync(to, { recursive: true })
  for (const entry of fs.readdirSync(from, { withFileTypes: true })) {
    const [source, target] = [path.join(from, entry.name), path.join(to, entry.name)]
    if (job.leftOut.includes(source)) continue
    if (entry.isDirectory()) copyFolder(source, target, job, link || INSTALLED.has(entry.name))
    else if (entry.isSymbolicLink()) fs.symlinkSync(destinationOf(source, target, job), target)
    // A `.git` that is a file leads to the real repository, which a commit in the copy would change.
    else if (entry.isFile() && entry.name !== '.git') copyFile(source, target, link)
  }
}

/** A link into the workspace must lead into the copy, and one that leads out must still find what it did. */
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
