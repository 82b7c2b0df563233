import { randomBytes } from 'node:crypto'
import fs from 'node:fs'
import path from 'node:path'
import { writeAtomically } from '../../atomic-write.js'
import { codeOf, Refusal } from '../../errors.js'
import { listOf } from '../../formats/phrases.js'
import { syncFolder, writeFailure } from '../../journal.js'

export const DEFAULT_DIR = '.stepbook'
const JOURNAL_FILE = 'journal.ndjson'

/** The folder that holds the folders of all runs. */
export function runsFolder(dir: string): string {
  return path.join(dir, 'runs')
}

export function runFolder(dir: string, id: string): string {
  return path.join(runsFolder(dir), id)
}

/** What Stepbook keeps in a folder of runs, which may hold the user's own files too. */
export function storesIn(dir: string): string[] {
  return [...['runs', 'worktrees', 'latest'].map((name) => path.join(dir, name)), budgetsFolder(dir), queueFolder(dir)]
}

export function budgetsFolder(dir: string): string {
  return path.join(dir, 'shared-budgets')
}

/** The folder of the workers' index. */
export function queueFolder(dir: string): string {
  return path.join(dir, '.queue')
}

/** The git worktree of a run that has one of its own, such as a fork. */
export function worktreeOf(dir: string, id: string): string {
  return path.join(dir, 'worktrees', id)
}

export function journalOf(folder: string): string {
  return path.join(folder, JOURNAL_FILE)
}

/** The `dir` that a run's folder is in: the inverse of `runFolder`. */
export function dirOf(folder: string): string {
  return path.resolve(folder, '../..')
}

/** Whether a run's first record has been written. */
export function hasJournal(folder: string): boolean {
  return fs.existsSync(journalOf(folder))
}

/** The folder with a file for each command that a run has in flight, named for that command's mark. */
export function runningFolderOf(folder: string): string {
  return path.join(folder, 'running')
}

/**
 * Whether a path in a run's folder can be copied as it is to another machine. The journal cannot, since it may be in
 * the middle of a write, and nor can what belongs to one process or machine.
 */
export function isPortable(name: string): boolean {
  return !/^(\.twin-|\.link-|lock-\w+\.json|snapshot-index|journal\.ndjson)|^(running|empty|replies)(\/|$)/i.test(name)
}

/** An id such as `20260131-091500-3f9a1c07`: the time in UTC, and enough random digits to keep runs apart. */
export function newRunId(): string {
  const time = new Date().toISOString().slice(0, 19).replace(/[-:]/g, '').replace('T', '-')
  return `${time}-${randomBytes(4).toString('hex')}`
}

/** Refuses an id that could not be a folder's name, or that a run already has. */
export function assertFreeId(dir: string, id: string): void {
  assertValidId(id)
  if (fs.existsSync(journalOf(runFolder(dir, id)))) throw runExists(dir, id)
}

export function isValidId(id: string): boolean {
  return /^\w[\w.-]{0,127}$/.test(id)
}

export function assertValidId(id: string): void {
  if (isValidId(id)) return
  throw new Refusal('bad_id', `"${id}" cannot be a run's id. Use up to 128 letters, digits, "_", "-" and ".".`)
}

/** The refusal for an id that is taken. */
export function runExists(dir: string, id: string): Refusal {
  return new Refusal('run_exists', `run ${id} already exists in ${dir}. Resume it, or choose another id.`)
}

/** Makes a private folder for a run, durably, and returns its path. */
export function createRunFolder(dir: string, id: string): string {
  return createFolder(dir, runFolder(dir, id))
}

/** Makes a private folder inside `dir`, durably, and returns its path. */
export function createFolder(dir: string, inside: string): string {
  const folder = path.resolve(inside)
  try {
    const outermost = fs.mkdirSync(path.resolve(dir), { recursive: true })
    // A folder that holds the user's own files must not be hidden from git.
    if (fs.readdirSync(dir).length === 0) writeAtomically(path.join(dir, '.gitignore'), '*\n')
    const innermost = fs.mkdirSync(folder, { recursive: true, mode: 0o700 })
    // A new folder survives a power cut only once the one that holds it is synced.
    const top = path.dirname(outermost ?? innermost ?? folder)
    for (let each = folder; each !== top; each = path.dirname(each)) syncFolder(path.dirname(each))
  } catch (error) {
    throw new Refusal('write_failed', writeFailure(folder, error).message, { cause: error })
  }
  return folder
}

/** Points `latest` at this run. */
export function linkLatest(dir: string, id: string): void {
  const temporary = path.join(dir, `.latest-${id}`)
  fs.rmSync(temporary, { force: true })
  fs.symlinkSync(path.join('runs', id), temporary)
  fs.renameSync(temporary, path.join(dir, 'latest'))
}

/** The ids of the runs that have a journal, or whose folders are unreadable and may have one. In no order. */
export function runIds(dir: string): string[] {
  const runs = runsFolder(dir)
  if (!fs.existsSync(runs)) return []
  return fs
    .readdirSync(runs, { withFileTypes: true })
    .filter((entry) => !entry.isFile() && mayHaveJournal(runFolder(dir, entry.name)))
    .map(({ name }) => name)
}

function mayHaveJournal(folder: string): boolean {
  try {
    return fs.statSync(journalOf(folder), { throwIfNoEntry: false })?.isFile() ?? false
  } catch (error) {
    return codeOf(error) !== 'ENOTDIR'
  }
}

/** The id of the run that has this id, or of the only one whose id begins so. */
export function findRun(dir: string, idOrPrefix: string): string {
  if (hasRun(dir, idOrPrefix)) return idOrPrefix
  return onlyMatch(
    dir,
    idOrPrefix,
    runIds(dir).filter((each) => each.startsWith(idOrPrefix)),
  )
}

/** Refuses a prefix that fits no run, or several. */
export function onlyMatch(location: string, prefix: string, [id, ...others]: string[]): string {
  if (id === undefined) throw noSuchRun(location, prefix)
  if (others.length === 0) return id
  throw new Refusal('no_such_run', `"${prefix}" could be run ${listOf([id, ...others])}. Give more of the id.`)
}

/** Refuses anything but the whole id of a run. */
export function assertRunExists(dir: string, id: string): void {
  if (!hasRun(dir, id)) throw noSuchRun(dir, id)
}

function hasRun(dir: string, id: string): boolean {
  return /^\w[^/]*$/.test(id) && mayHaveJournal(runFolder(dir, id))
}

export function noSuchRun(location: string, id: string): Refusal {
  const flag = location.includes('://') ? '--store' : '--dir'
  return new Refusal('no_such_run', `there is no run "${id}" in ${location}. Check the id and ${flag}.`)
}
