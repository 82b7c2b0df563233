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
/** Marks a complete checkout. The folder's existence is not enough, since a tool that writes a file recreates it. */
const COMPLETE_MARKER = '.whole'
const MAX_DIFF_LENGTH = 20_000

/** Where a checkout has its data. */
export const DATA_FOLDER = 'stepbook-data'

/**
 * A step that replaces the climb's checkout with a fresh one, made from a commit and the data, and returns its path. It
 * is the workspace of agents and scripts, so they cannot reach anything that is not put here.
 */
export function freshCheckout(climbId: string, commit: string, set: HeldOut, data?: DataSplit): Promise<string> {
  return step('checkout', { commit, set }, async (_input, context) => {
    const { workspace, runFolder, key } = context
    removeCheckouts(climbId, context)
    const relative = path.join(checkoutsFolder(climbId, context), digestOf(key).slice(0, 8))
    const folder = path.join(workspace, relative)
    fs.mkdirSync(folder, { recursive: true })
    fs.writeFileSync(path.join(workspace, CHECKOUTS, '.gitignore'), '*\n')
    await checkOutFolder(workspace, commit, folder)
    if (data) {
      remove(path.join(folder, DATA_FOLDER))
      copySets(runFolder, data, set, path.join(folder, DATA_FOLDER))
    }
    fs.writeFileSync(`${folder}${COMPLETE_MARKER}`, '')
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
    const absolute = path.join(workspace, folder)
    if (!fs.existsSync(`${absolute}${COMPLETE_MARKER}`)) {
      const advice = 'Fork from the start of this experiment, which recreates them.'
      throw new StepbookError('checkout_missing', `the experiment's files in ${folder} are gone. ${advice}`)
    }
    remove(path.join(absolute, DATA_FOLDER))
    const change = await commitFolder(workspace, { ...input, runId, folder: absolute, except: resultFile })
    return { ...change, diff: clip(change.diff, MAX_DIFF_LENGTH) }
  })
}

/** Makes the paths in a script's output relative. Its checkout is gone by the time that anyone reads them. */
export function withoutCheckoutPaths(output: string): string {
  return output.replace(/(file:\/\/)?\/[^\s"'(]*\/\.stepbook\/checkouts\/[^/\s]+\/\w+\//g, '')
}

/** Deletes all of a climb's checkouts. */
export function removeCheckouts(climbId: string, context: StepContext): void {
  remove(path.join(context.workspace, checkoutsFolder(climbId, context)))
}

function checkoutsFolder(climbId: string, { runId }: StepContext): string {
  return path.join(CHECKOUTS, `${runId}-${digestOf(climbId).slice(0, 8)}`)
}

function remove(folder: string): void {
  try {
    fs.rmSync(folder, { recursive: true, force: true })
  } catch {
    makeWritable(folder)
    // A command that a limit has just stopped may still be writing, hence the retries.
    fs.rmSync(folder, { recursive: true, force: true, maxRetries: 5 })
  }
}

/** A script can leave read-only folders, as Go does with its cache. Links are not followed. */
function makeWritable(file: string): void {
  if (!statsOf(file)?.isDirectory()) return
  fs.chmodSync(file, 0o700)
  for (const name of fs.readdirSync(file)) makeWritable(path.join(file, name))
}
