import { validate } from '../../formats/validate.js'
import { z } from '../../index.js'
import { DURATION } from './time.js'

interface TableSource {
  /** CSV or JSON Lines, relative to the workspace. Keep it out of git. */
  file: string
  /** The column to predict. */
  label: string
  /** A column with the path of each row's file, relative to the table or else to the workspace. */
  files?: string
  folder?: undefined
}

interface FolderSource {
  /** A folder with a subfolder of files for each class, relative to the workspace. Keep it out of git. */
  folder: string
  /** What scripts' tables call the class. Default `label`. */
  label?: string
  file?: undefined
}

interface Division {
  /** Columns that scripts must not see, such as an id. */
  drop?: string[]
  /** Default 0. */
  seed?: number
  /** The share of the rows in each held-out set. Default 0.15. */
  validation?: number
  test?: number
  /** A column that names each row's set. */
  key?: string
  /** Rows that share this column's value stay in one set. */
  group?: string
  /** Each value of this column has the same share in every set. */
  stratum?: string
  /** A column of numbers or ISO dates. The earliest rows are for training, and the latest are the test set. */
  time?: string
  /** How much time to leave out before each held-out set: a number for numbers, and such as `'7 days'` for dates. */
  gap?: number | string
  /** Cross-validates with this many validation sets, in place of one. */
  folds?: number
}

export type SplitOptions = (TableSource | FolderSource) & Division

const column = z.string('it must be the name of a column').min(1)
const share = z.number('it must be a share between 0 and 1').gt(0).lt(1).default(0.15)
const gapRule = 'it must be a number, 0 or more, or a number of seconds, minutes, hours, days or weeks, as in "7 days"'
const foldsRule = 'it must be a whole number from 2 to 100'

// The output is the step's recorded input. A new default here would keep stored runs from resuming.
const tableSchema = z.strictObject({
  file: z.string('it must be the path of a file, unless you give a folder'),
  folder: z.string('it must be the path of a folder').optional(),
  label: column,
  files: column.optional(),
  drop: z.array(column).default([]),
  seed: z.int().default(0),
  validation: share,
  test: share,
  key: column.optional(),
  group: column.optional(),
  stratum: column.optional(),
  time: column.optional(),
  gap: z.union([z.number().min(0, gapRule), z.string().regex(DURATION, gapRule)], gapRule).optional(),
  folds: z.int(foldsRule).min(2, foldsRule).max(100, foldsRule).optional(),
})
const folderSchema = tableSchema.extend({ file: z.string().optional(), label: column.default('label') })

export type Settings = z.output<typeof folderSchema>

const CONFLICTS: [keyof Settings, (keyof Settings)[], string][] = [
  ['folder', ['file'], 'the data comes from one or the other'],
  ['folder', ['files', 'drop', 'key', 'group', 'time'], 'a folder has no columns, so list its files in a table'],
  ['key', ['group', 'stratum', 'folds', 'gap'], 'the key alone decides the set of each row'],
  ['time', ['group', 'stratum'], 'the time alone decides the set of each row'],
  ['folds', ['validation'], 'the folds share all the rows outside the test set'],
]

/** Adds the defaults, or throws `bad_option`. */
export function settingsOf(name: string, options: SplitOptions): Settings {
  const given: Partial<Record<keyof Settings, unknown>> = { ...options }
  const base: z.ZodType<Settings> = given.folder === undefined ? tableSchema : folderSchema
  const schema = base.superRefine(({ validation, test, gap, time }, context) => {
    if (validation + test >= 1) context.addIssue('validation and test must leave some rows to train on')
    if (gap !== undefined && time === undefined) context.addIssue('gap needs time, the column that it is measured in')
    for (const [option, others, why] of CONFLICTS) {
      const other = others.find((each) => given[each] !== undefined)
      if (other && given[option] !== undefined) context.addIssue(`give only one of ${option} and ${other}: ${why}`)
    }
  })
  return validate(schema, options, { code: 'bad_option', placeOf: () => `splitData ${name}` })
}
