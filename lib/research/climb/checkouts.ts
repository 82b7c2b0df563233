// The folders in which agents, scripts and scorers work. Each is their whole workspace, so they reach only what is put there.
import fs from 'node:fs'
import path from 'node:path'
import { digestOf } from '../../formats/digest.js'
import { clip } from '../../formats/phrases.js'
import { checkOutFolder, CHECKOUTS, commitFolder, type FolderCommit } from '../../git/index.js'
import { step, StepbookError, type StepContext } from '../../index.js'
import { statsOf } from '../../paths.js'
import { removeFolder } from '../../temporary.js'

/** Marks a complete checkout. The folder's existence is not enough, since a tool that writes a file recreates it. */
const COMPLETE_MARKER = '.whole'
const MAX_DIFF_LENGTH = 20_000

/** Where a checkout has its data. */
export const DATA_FOLDER = 'stepbook-data'
/** Where a script may write further numbers, for the proposer. */
export const METRICS_FILE = 'stepbook-metrics.json'

/** Whose checkouts these are. Experiments that are in flight together have different slots. */
export interface Owner {
  id: string
  slot: number
}

/** Adds the files that a commit lacks to its checkout. */
export type Furnish = (folder: string, context: StepContext) => void

/** A step that replaces the slot's checkouts with a fresh one, and returns its path. */
export function freshCheckout(owner: Owner, input: { commit: string; set: string }, furnish: Furnish): Promise<string> {
  return step('checkout', input, ({ commit }, context) => {
    const home = path.join(context.workspace, homeOf(owner.id, context))
    const names = fs.existsSync(home) ? fs.readdirSync(home) : []
    for (const name of names.filter((each) => slotOf(each) === owner.slot)) removeFolder(path.join(home, name))
    return checkOut(owner, commit, furnish, context)
  })
}

/** Makes one more checkout in a slot, and returns its path in the workspace. Call it in a step. */
export async function checkOut(owner: Owner, commit: string, furnish: Furnish, context: StepContext): Promise<string> {
  const folder = emptyFolder(owner, context)
  await checkOutFolder(context.workspace, commit, folder)
  furnish(folder, context)
  fs.writeFileSync(`${folder}${COMPLETE_MARKER}`, '')
  return path.relative(context.workspace, folder)
}

/** An empty folder for this step, beside the checkouts. */
export function emptyFolder({ id, slot }: Owner, context: StepContext): string {
  const folder = path.join(context.workspace, homeOf(id, context), `${slot}_${digestOf(context.key).slice(0, 8)}`)
  removeFolder(folder)
  fs.mkdirSync(folder, { recursive: true })
  fs.writeFileSync(path.join(context.workspace, CHECKOUTS, '.gitignore'), '*\n')
  return folder
}

/** The absolute path of a checkout that an earlier step made. Throws if it is gone. */
export function existingCheckout(checkout: string, { workspace }: StepContext): string {
  const folder = path.join(workspace, checkout)
  if (fs.existsSync(`${folder}${COMPLETE_MARKER}`)) return folder
  const advice = 'Fork from the start of this experiment, which recreates them.'
  throw new StepbookError('checkout_missing', `the experiment's files in ${checkout} are gone. ${advice}`)
}

/** A step that commits a checkout as an agent left it, without the data and the scripts' result. */
export function commitCheckout(
  checkout: string,
  parent: string,
  message: string,
  result: string,
): Promise<FolderCommit> {
  return step('commit', { parent, message }, async (input, context) => {
    const folder = existingCheckout(checkout, context)
    for (const name of [DATA_FOLDER, METRICS_FILE]) removeFolder(path.join(folder, name))
    const change = await commitFolder(context.workspace, { ...input, runId: context.runId, folder, except: result })
    return { ...change, diff: clip(change.diff, MAX_DIFF_LENGTH) }
  })
}

/**
 * Replaces `to` with a copy of what a script left in `from`, without the data. This runs outside the sandbox, so a link,
 * which could lead to the labels, is left out, and so is anything else that is not a plain file.
 */
export function copyPlainFiles(from: string, to: string): void {
  const isPlain = (stats?: fs.Stats): boolean => Boolean(stats?.isFile() || stats?.isDirectory())
  const filter = (file: string): boolean => file !== path.join(from, DATA_FOLDER) && isPlain(statsOf(file))
  removeFolder(to)
  fs.mkdirSync(to, { recursive: true })
  if (statsOf(from)?.isDirectory())
    fs.cpSync(from, to, { recursive: true, filter, mode: fs.constants.COPYFILE_FICLONE })
}

/** Makes the paths in a script's output relative. Its checkout is gone by the time that anyone reads them. */
export function withoutCheckoutPaths(output: string): string {
  return output.replace(/(file:\/\/)?\/[^\s"'(]*\/\.stepbook\/checkouts\/[^/\s]+\/\w+\//g, '')
}

/** Deletes all of a climb's checkouts. */
export function removeCheckouts(climbId: string, context: StepContext): void {
  removeFolder(path.join(context.workspace, homeOf(climbId, context)))
}

function homeOf(climbId: string, { runId }: StepContext): string {
  return path.join(CHECKOUTS, `${runId}-${digestOf(climbId).slice(0, 8)}`)
}

function slotOf(name: string): number {
  return Number(/^(\d+)_/.exec(name)?.[1] ?? 0)
}
