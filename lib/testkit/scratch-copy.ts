import fs from 'node:fs'
import path from 'node:path'

/** Installed packages are many, and are replaced rather than edited, so hard links will do for them. */
const INSTALLED = new Set(['node_modules', '.venv'])

/** Copies a workspace for a rehearsal to work in, without the folders in `leftOut`. */
export function scratchCopy(from: string, to: string, leftOut: readonly string[], link = false): void {
  fs.mkdirSync(to, { recursive: true })
  for (const entry of fs.readdirSync(from, { withFileTypes: true })) {
    const [source, target] = [path.join(from, entry.name), path.join(to, entry.name)]
    if (leftOut.includes(source)) continue
    if (entry.isDirectory()) scratchCopy(source, target, leftOut, link || INSTALLED.has(entry.name))
    else if (entry.isSymbolicLink()) fs.symlinkSync(fs.readlinkSync(source), target)
    // A `.git` that is a file leads to the real repository, which a commit in the copy would change.
    else if (entry.isFile() && entry.name !== '.git') copyFile(source, target, link)
  }
}

function copyFile(source: string, target: string, link: boolean): void {
  try {
    if (link) return fs.linkSync(source, target)
  } catch {
    // The temporary folder is on another file system.
  }
  fs.copyFileSync(source, target, fs.constants.COPYFILE_FICLONE)
}
