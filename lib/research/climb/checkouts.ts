import fs from 'node:fs'
import path from 'node:path'
import { StepbookError } from '../../errors.js'
import { digestOf } from '../../formats/digest.js'
import { clip } from '../../formats/phrases.js'
import { checkOutFolder, commitFolder, type FolderCommit } from '../../git/index.js'
import { step, type StepContext } from '../../index.js'
import { statsOf } from '../../paths.js'
import { copySets, type DataSplit, type HeldOut } from '../data/store.js'

const CHECKOUTS = '.stepbook/checkouts'
/** A file beside a checkout. A tool can make the folder anew by writing in it, but with none of its other files. */
const WHOLE = '.whole'
const LONGEST_DIFF = 20_000

/** Where a checkout has its data. */
export const DATA_FOLDER = 'stepbook-data'

/**
 * A step that makes a fresh folder from a commit and the data, in place of the climb's last one, and gives its path. As
 * a workspace it is all that an agent or a script can see, so what is not put here is out of their reach.
 */
export function freshCheckout(climbId: string, commit: string, set: HeldOut, data?: DataSplit): Promise<string> {
  return step('checkout', { commit, set }, async (_input, context) => {
    const { workspace, runFolder, key } = context
    removeCheckouts(climbId, context)
    const relative = path.join(homeOf(climbId, context), digestOf(key).slice(0, 8))
    const folder = path.join(workspace, relative)
    fs.mkdirSync(folder, { recursive: true })
    fs.writeFileSync(path.join(workspace, CHECKOUTS, '.gitignore'), '*\n')
    await checkOutFolder(workspace, commit, folder)
    if (data) {
      remove(path.join(folder, DATA_FOLDER))
      copySets(runFolder, data, set, path.join(folder, DATA_FOLDER))
    }
    fs.writeFileSync(`${folder}${WHOLE}`, '')
    return relative
  })
}

/** A step that commits a checkout as an agent left it, without the data and the scripts' result. */
export function commitCheckout(
  folder: string,
  parent: string,
  message: string,
  resultFile: string,
): Promise<FolderCommit> {
  return step('commit', { parent, message }, async (input, { workspace, runId }) => {
    const place = path.join(workspace, folder)
    if (!fs.existsSync(`${place}${WHOLE}`)) {
      const advice = 'Fork from the start of this experiment, which makes it anew.'
      throw new StepbookError('checkout_missing', `the experiment's files in ${folder} are gone. ${advice}`)
    }
    remove(path.join(place, DATA_FOLDER))
    const change = await commitFolder(workspace, { ...input, runId, folder: place, except: resultFile })
    return { ...change, diff: clip(change.diff, LONGEST_DIFF) }
  })
}

/** Makes the paths in a script's output relative. Its checkout is gone by the time that anyone reads them. */
export function withoutCheckoutPaths(output: string): string {
  return output.replace(/(file:\/\/)?\/[^\s"'(]*\/\.stepbook\/checkouts\/[^/\s]+\/\w+\//g, '')
}

/** Deletes all of a climb's checkouts. */
export function removeCheckouts(climbId: string, context: StepContext): void {
  remove(path.join(context.workspace, homeOf(climbId, context)))
}

function homeOf(climbId: string, { runId }: StepContext): string {
  return path.join(CHECKOUTS, `${runId}-${digestOf(climbId).slice(0, 8)}`)
}

function remove(folder: string): void {
  try {
    fs.rmSync(folder, { recursive: true, force: true })
  } catch {
    unlock(folder)
    // A command that a limit has just stopped may still be writing, hence the retries.
    fs.rmSync(folder, { recursive: true, force: true, maxRetries: 5 })
  }
}

/** A script can leave a folder that its owner may not empty, as Go does with its cache. No link is followed. */
function unlock(file: string): void {
  if (!statsOf(file)?.isDirectory()) return
  fs.chmodSync(file, 0o700)
  for (const name of fs.readdirSync(file)) unlock(path.join(file, name))
}
