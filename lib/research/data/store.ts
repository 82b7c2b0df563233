import fs from 'node:fs'
import path from 'node:path'
import { writeAtomically } from '../../atomic-write.js'
import { listOf } from '../../formats/phrases.js'
import { StepbookError, z } from '../../index.js'
import { textOf } from './cells.js'
import { extensionOf } from './files.js'
import type { Duplicates, Fold, Partition, SetName } from './partition.js'
import { tableText } from './table.js'
import type { DataWarning, Format, Row } from './types.js'

/** The column that ties a prediction to its row. It counts from 0 in each set, and so tells nothing of the source. */
export const ROW_ID = 'row_id'

/** The part of a split's folder that has one copy of each example's file. */
const FILES = 'files'

/** A set whose labels no script sees. */
export type HeldOut = Exclude<SetName, 'train'>

/** Describes three sets that lie in a run's folder, where no model can reach them. It holds no rows and no labels. */
export interface DataSplit {
  /** The absolute path of the file or folder that was split. */
  source: string
  format: Format
  features: string[]
  label: string
  /** With `folds`, `train` and `validation` are those of the first fold. */
  rows: Record<SetName, number>
  duplicates: Duplicates
  /** The same whenever the test set has the same rows. */
  testDigest: string
  /** Relative to the folder of all runs, so that it holds after a move, and for a fork. */
  folder: string
  /** Signs that a feature gives the label away. Absent if there are none. */
  doubts?: DataWarning[]
  /** How many validation sets there are, each with a training set of its own. */
  folds?: number
  /** The number of rows in each of them. */
  foldRows?: number[]
  /** The column by which the rows are in order. */
  time?: string
  /** The `gap` as it was given, and the number of rows that it left out of the three sets. */
  gap?: { length: number | string; rows: number }
  /** The column that holds the path of each row's file. */
  files?: string
  /** Absolute paths besides `source` that reveal labels, such as the folder of a table's files. */
  otherSources?: string[]
}

const labelRowsSchema = z.array(z.object({ line: z.int(), label: z.string(), group: z.string().optional() }))

/** The label of a held-out row. The row's id is its index in the list. */
export type LabelRow = z.infer<typeof labelRowsSchema>[number]

/** For a held-out set, a function that names the rows which are not independent of each other. */
type Grouping = (heldOut: readonly Row[]) => (row: Row) => string | undefined

/** Stores the sets, with the labels of the held-out ones in files of their own. */
export function writeSets(runFolder: string, split: DataSplit, sets: Partition, grouping: Grouping): void {
  const { format, features, label, files } = split

  function writeTable(folder: string, set: SetName, rows: readonly Row[]): void {
    const shown = [...features, ...(set === 'train' ? [label] : [])]
    const stored = files === undefined ? [] : rows.map(({ cells }) => textOf(cells[files]))
    const numbered = rows.map(({ cells }, id) => [
      id,
      ...shown.map((column) => (column === files ? servedPath(set, id, textOf(cells[column])) : cells[column])),
    ])
    writeAtomically(path.join(folder, `${set}.${format}`), tableText(format, [ROW_ID, ...shown], numbered))
    if (files) writeAtomically(path.join(folder, `${set}.files.json`), JSON.stringify(stored))
  }

  function writeFold(set: HeldOut, { train, heldOut }: Fold, fold = 0): void {
    const subfolder = subfolderOf(split, set, fold)
    const folder = path.resolve(runFolder, '..', split.folder, subfolder)
    fs.mkdirSync(folder, { recursive: true })
    if (set === 'validation' || subfolder !== '') writeTable(folder, 'train', train)
    writeTable(folder, set, heldOut)
    const groupOf = grouping(heldOut)
    const labelRows = heldOut.map((row) => ({ line: row.line, label: textOf(row.cells[label]), group: groupOf(row) }))
    writeAtomically(path.join(folder, `${set}.labels.json`), JSON.stringify(labelRows))
  }

  for (const [index, fold] of sets.validation.entries()) writeFold('validation', fold, index)
  writeFold('test', sets.test)
}

/** Stores the examples' files, so that the split goes wherever the run does, and outlives a change to its source. */
export async function writeFiles(
  runFolder: string,
  split: DataSplit,
  originals: ReadonlyMap<string, string>,
  signal: AbortSignal,
): Promise<void> {
  const folder = path.resolve(runFolder, '..', split.folder, FILES)
  // An attempt that was cut off may have left a partial or read-only copy.
  fs.rmSync(folder, { recursive: true, force: true })
  fs.mkdirSync(folder, { recursive: true })
  for (const [stored, original] of originals) {
    signal.throwIfAborted()
    await fs.promises.copyFile(original, path.join(folder, stored), fs.constants.COPYFILE_FICLONE)
  }
}

/** Copies one held-out set without its labels, and the training set that goes with it, to a new folder for scripts. */
export function copySets(runFolder: string, split: DataSplit, heldOut: HeldOut, to: string, fold = 0): void {
  const subfolder = subfolderOf(split, heldOut, fold)
  const copy = (from: string, name: string): void =>
    fs.copyFileSync(fileOf(runFolder, split, from), path.join(to, name), fs.constants.COPYFILE_FICLONE)
  const now = new Date()
  fs.mkdirSync(to)
  for (const set of ['train', heldOut] as const) {
    copy(path.join(subfolder, `${set}.${split.format}`), `${set}.${split.format}`)
    if (split.files === undefined) continue
    fs.mkdirSync(path.join(to, set))
    const names = z.array(z.string()).parse(readJson(runFolder, split, path.join(subfolder, `${set}.files.json`)))
    for (const [id, stored] of names.entries()) {
      const name = servedPath(set, id, stored)
      copy(path.join(FILES, stored), name)
      // A copy has the mode of its original, and on some systems its time. Either may differ between classes.
      fs.chmodSync(path.join(to, name), 0o644)
      fs.utimesSync(path.join(to, name), now, now)
    }
  }
}

/** The labels of a held-out set, in the order of its rows. */
export function readLabels(runFolder: string, split: DataSplit, set: HeldOut, fold = 0): LabelRow[] {
  const name = path.join(subfolderOf(split, set, fold), `${set}.labels.json`)
  return labelRowsSchema.parse(readJson(runFolder, split, name))
}

/** What `copySets` makes, in words for a model. Prompts are recorded, so the text for a given split must not change. */
export function describeData({ format, features, label, rows, folds, time, gap, files }: DataSplit): string {
  const size = folds === undefined ? `${rows.train} rows` : `${rows.train} rows in the first fold`
  return [
    `A folder with \`train.${format}\` (${size}) and \`SPLIT.${format}\`. Both have the columns ${ROW_ID}, ` +
      `${listOf(features, 40)}. Only the first has the label, ${label}. Predict it for every row of the second.`,
    files && `The column ${files} has the path of each row's file, relative to that folder. Its name tells nothing.`,
    time &&
      `The rows of both are in order of ${time}. Predict a row from what was known at its time, not from later rows.`,
    gap && `A gap of ${gap.length} in ${time} is left out between the two.`,
    folds && `The scripts are run once for each of ${folds} folds of a cross-validation, with other rows each time.`,
    (folds ?? time) && 'For the test set, the training file also has the validation rows.',
  ]
    .filter(Boolean)
    .join(' ')
}

/** Where a held-out set and its training set are stored. A plain split has one training set, and no subfolders. */
function subfolderOf({ folds, time }: DataSplit, set: HeldOut, fold: number): string {
  if (folds === undefined && time === undefined) return ''
  return set === 'test' ? 'test' : `fold-${fold}`
}

function servedPath(set: SetName, id: number, stored: string): string {
  return `${set}/${id}${extensionOf(stored)}`
}

function readJson(runFolder: string, split: DataSplit, name: string): unknown {
  return JSON.parse(fs.readFileSync(fileOf(runFolder, split, name), 'utf8'))
}

/** A fork takes its own copy of the split when it first needs it, so that the split goes wherever the fork does. */
function fileOf(runFolder: string, { folder }: DataSplit, name: string): string {
  const original = path.resolve(runFolder, '..', folder)
  const own = path.join(runFolder, ...folder.split(path.sep).slice(1))
  if (!fs.existsSync(own) && fs.existsSync(original)) {
    fs.cpSync(original, `${own}.part`, { recursive: true, mode: fs.constants.COPYFILE_FICLONE })
    fs.renameSync(`${own}.part`, own)
  }
  if (fs.existsSync(path.join(own, name))) return path.join(own, name)
  const advice = 'Put back the run that split the data, or start a new one.'
  throw new StepbookError('split_missing', `${path.join(original, name)} is gone. ${advice}`)
}
