import fs from 'node:fs'
import os from 'node:os'
import path from 'node:path'
import { statsOf } from './paths.js'

/** Creates a folder in the system's temporary directory. */
function temporaryFolder(): string {
  return fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), 'stepbook-')))
}

/** Recursively removes this path, if it exists. */
export function removeFolder(folder: string): void {
  try {
    fs.rmSync(folder, { recursive: true, force: true })
  } catch {
    makeWritable(folder)
    // A command that has just been stopped may still be writing, hence the retries.
    fs.rmSync(folder, { recursive: true, force: true, maxRetries: 5 })
  }
}

/** A command can leave read-only folders, as Go does with its cache. Links are not followed. */
function makeWritable(file: string): void {
  if (!statsOf(file)?.isDirectory()) return
  fs.chmodSync(file, 0o700)
  for (const name of fs.readdirSync(file)) makeWritable(path.join(file, name))
}

/** Runs `work` with a new folder, and removes the folder afterwards. */
export async function inTemporaryFolder<Result>(work: (folder: string) => Promise<Result>): Promise<Result> {
  const folder = temporaryFolder()
  try {
    return await work(folder)
  } finally {
    removeFolder(folder)
  }
}

// One parent folder per process, so that any number of tests add only one exit listener.
let processFolder: string | undefined

/** A new folder that lasts until the process exits, so that a test can inspect it. */
export function folderUntilExit(): string {
  if (processFolder === undefined) {
    const parent = (processFolder = temporaryFolder())
    process.once('exit', () => removeFolder(parent))
  }
  return fs.mkdtempSync(path.join(processFolder, 'test-'))
}
