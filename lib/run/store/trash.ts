// Deleting a folder takes many steps, and a kill can come between any two. So a folder is first moved out of sight.
import fs from 'node:fs'
import path from 'node:path'
import { codeOf } from '../../errors.js'
import { statsOf } from '../../paths.js'
import { removeFolder } from '../../temporary.js'
import { createFolder, runsFolder } from './layout.js'

/** No run's id begins with a dot. The trash lies among the runs, since no sandbox can read those. */
const TRASH = '.trash-'

/** Deletes a folder, which vanishes whole. `onGone` is called once it has, before the slow part. */
export async function discard(dir: string, folder: string, onGone?: () => Promise<void>): Promise<void> {
  const trash = statsOf(folder) && moveToTrash(dir, folder)
  await onGone?.()
  if (trash) removeFolder(trash)
}

/** Finishes what a process that was killed had begun to delete. */
export function emptyTrash(dir: string): void {
  const runs = runsFolder(dir)
  for (const name of fs.existsSync(runs) ? fs.readdirSync(runs) : []) {
    if (name.startsWith(TRASH)) removeFolder(path.join(runs, name))
  }
}

function moveToTrash(dir: string, folder: string): string {
  const runs = runsFolder(dir)
  const trash = fs.mkdtempSync(path.join(fs.existsSync(runs) ? runs : createFolder(dir, runs), TRASH))
  try {
    fs.renameSync(folder, path.join(trash, path.basename(folder)))
  } catch (error) {
    fs.rmdirSync(trash)
    if (codeOf(error) !== 'EXDEV') throw error
    // On another file system it can only be deleted where it is.
    removeFolder(folder)
  }
  return trash
}
