import path from 'node:path'
import { StepbookError } from '../errors.js'
import { digestOf } from '../formats/digest.js'
import { suggest } from '../formats/phrases.js'
import { validate } from '../formats/validate.js'
import { step, z, type StepContext } from '../index.js'
import { textOf } from './data/cells.js'
import { dataWarnings } from './data/warnings.js'
import { crossingDuplicates, partition, SETS } from './data/partition.js'
import { ROW_ID, writeSets, type DataSplit } from './data/store.js'
import { readTable } from './data/table.js'
import type { Table } from './data/types.js'

interface SplitOptions {
  /** CSV or JSON Lines, relative to the workspace. Keep it out of git. */
  file: string
  /** The column to predict. */
  label: string
  /** Columns that scripts must not see, such as an id. */
  drop?: string[]
  /** Default 0. */
  seed?: number
  /** The share of the rows in each held-out set. Default 0.15. */
  validation?: number
  test?: number
  /** A column that names each row's set. Give at most one of `key`, `group` and `stratum`. */
  key?: string
  /** Rows that share this column's value stay in one set. */
  group?: string
  /** Each value of this column has the same share in every set. */
  stratum?: string
}

const column = z.string('it must be the name of a column').min(1)
const share = z.number('it must be a share between 0 and 1').gt(0).lt(1).default(0.15)
const optionsSchema = z
  .strictObject({
    file: z.string('it must be the path of a file'),
    label: column,
    drop: z.array(column).default([]),
    seed: z.int().default(0),
    validation: share,
    test: share,
    key: column.optional(),
    group: column.optional(),
    stratum: column.optional(),
  })
  .refine(({ validation, test }) => validation + test < 1, 'validation and test must leave some rows to train on')
  .refine(({ key, group, stratum }) => [key, group, stratum].filter(Boolean).length < 2, {
    error: 'give only one of key, group and stratum',
  })

type Settings = z.output<typeof optionsSchema>

/** Splits a labelled file into seeded train, validation and test sets, as a step, and keeps them in the run's folder. */
export function splitData(name: string, options: SplitOptions): Promise<DataSplit> {
  return step(name, validate(optionsSchema, options, { code: 'bad_option', placeOf: () => `splitData ${name}` }), split)
}

async function split(settings: Settings, context: StepContext): Promise<DataSplit> {
  const { id, workspace, runId, runFolder, warn } = context
  const { file, label, drop, key, group } = settings
  const source = path.resolve(workspace, file)
  const table = await readTable(source, file)
  checkColumns(table, settings)

  const sets = partition(table.rows, settings, file)
  const empty = SETS.find((set) => sets[set].length === 0)
  if (empty) {
    const advice = key ? `Give some rows "${empty}" as their "${key}".` : 'Add rows or groups, or change the shares.'
    throw new StepbookError(
      'bad_split',
      `${file}: its ${table.rows.length} rows leave the ${empty} set empty. ${advice}`,
    )
  }

  const features = table.columns.filter((name) => ![label, key, ...drop].includes(name))
  for (const { code, message } of dataWarnings(table, file, label, features)) warn(code, message)
  const result: DataSplit = {
    source,
    format: table.format,
    features,
    label,
    rows: { train: sets.train.length, validation: sets.validation.length, test: sets.test.length },
    // The same row under two groups is still a duplicate.
    duplicates: crossingDuplicates(
      sets,
      features.filter((name) => name !== group),
    ),
    testDigest: digestOf(sets.test.map(({ cells }) => digestOf(cells)).sort()),
    folder: path.join(runId, 'splits', digestOf(id)),
  }
  writeSets(runFolder, result, sets, group)
  return result
}

function checkColumns({ columns, rows }: Table, { file, label, drop, key, group, stratum }: Settings): void {
  const needed = [label, key, group, stratum].filter((name) => name !== undefined)
  const unknown = [...needed, ...drop].find((name) => !columns.includes(name))
  if (unknown) throw new StepbookError('bad_split', `${file} has no column "${unknown}".${suggest(unknown, columns)}`)
  if (columns.includes(ROW_ID) && !drop.includes(ROW_ID)) {
    throw new StepbookError('bad_split', `${file} has a column "${ROW_ID}", which the split adds. Rename or drop it.`)
  }
  for (const name of needed) {
    const blank = rows.find(({ cells }) => textOf(cells[name]) === '')
    if (!blank) continue
    throw new StepbookError('bad_split', `${file}, line ${blank.line}: "${name}" is blank. Fill it or remove the row.`)
  }
}
