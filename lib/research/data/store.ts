import fs from 'node:fs'
import path from 'node:path'
import { writeAtomically } from '../../atomic-write.js'
import { StepbookError } from '../../errors.js'
import { z } from '../../index.js'
import { textOf } from './cells.js'
import { SETS, type Duplicates, type SetName, type Sets } from './partition.js'
import { tableText } from './table.js'
import type { Format } from './types.js'

/** The column that ties a prediction to its row. It counts from 0 in each set, and so tells nothing of the source. */
export const ROW_ID = 'row_id'

/** A set whose labels no script sees. */
export type HeldOut = Exclude<SetName, 'train'>

/** Describes three sets that lie in a run's folder, where no model can reach them. It holds no rows and no labels. */
export interface DataSplit {
  /** The absolute path of the file that was split. */
  source: string
  format: Format
  features: string[]
  label: string
  rows: Record<SetName, number>
  duplicates: Duplicates
  /** The same whenever the test set has the same rows. */
  testDigest: string
  /** Relative to the folder of all runs, so that it holds after a move, and for a fork. */
  folder: string
}

const labelRowsSchema = z.array(z.object({ line: z.int(), label: z.string(), group: z.string().optional() }))

/** The label of a held-out row. The row's id is its index in the list. */
export type LabelRow = z.infer<typeof labelRowsSchema>[number]

/** Stores the sets, with the labels of the held-out ones in files of their own. */
export function writeSets(runFolder: string, split: DataSplit, sets: Sets, group?: string): void {
  const { format, features, label } = split
  const folder = path.resolve(runFolder, '..', split.folder)
  fs.mkdirSync(folder, { recursive: true })
  for (const set of SETS) {
    const columns = [ROW_ID, ...features, ...(set === 'train' ? [label] : [])]
    const numbered = sets[set].map(({ cells }, index) => ({ ...cells, [ROW_ID]: index }))
    writeAtomically(path.join(folder, `${set}.${format}`), tableText(format, columns, numbered))
    if (set === 'train') continue
    const labelRows = sets[set].map(({ line, cells }) => ({
      line,
      label: textOf(cells[label]),
      group: group && textOf(cells[group]),
    }))
    writeAtomically(path.join(folder, `${set}.labels.json`), JSON.stringify(labelRows))
  }
}

/** Copies the training set, and one held-out set without its labels, to a folder for scripts. */
export function copySets(runFolder: string, split: DataSplit, heldOut: HeldOut, to: string): void {
  fs.mkdirSync(to)
  for (const name of ['train', heldOut].map((set) => `${set}.${split.format}`)) {
    fs.copyFileSync(fileOf(runFolder, split, name), path.join(to, name), fs.constants.COPYFILE_FICLONE)
  }
}

/** The labels of a held-out set, in the order of its rows. */
export function readLabels(runFolder: string, split: DataSplit, set: HeldOut): LabelRow[] {
  return labelRowsSchema.parse(JSON.parse(fs.readFileSync(fileOf(runFolder, split, `${set}.labels.json`), 'utf8')))
}

function fileOf(runFolder: string, { folder }: DataSplit, name: string): string {
  const file = path.resolve(runFolder, '..', folder, name)
  if (fs.existsSync(file)) return file
  throw new StepbookError('split_missing', `${file} is gone. Put back the run that split the data, or start a new one.`)
}
