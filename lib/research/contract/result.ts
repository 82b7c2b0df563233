import fs from 'node:fs'
import path from 'node:path'
import { inspect } from 'node:util'
import { codeOf, messageOf } from '../../errors.js'
import { clip } from '../../formats/phrases.js'
import { readText } from '../../formats/text.js'
import { z } from '../../index.js'
import { cellReader, textOf } from '../data/cells.js'
import { readTable } from '../data/table.js'
import type { Row } from '../data/types.js'
import { violated, type Outcome, type Violation } from './violation.js'

const MAX_MIB = 64
/** Python writes these, although they are not JSON. The first alternative skips strings. */
const BARE_NOT_FINITE = /"(?:[^"\\]|\\.)*"|(-?Infinity|NaN)/g

/** The file that the scripts must write. */
export interface ResultFile<Value> {
  /** Relative to the workspace. Its ending is `.json`, `.jsonl` or `.csv`. */
  file: string
  /** Of the whole file. For `.jsonl` and `.csv` that is an array of objects, one a row. */
  schema: z.ZodType<Value>
}

interface Document {
  value: unknown
  placeOf(path: readonly PropertyKey[]): string
}

/** Reads and validates a script's result file, which is untrusted. */
export async function readResult<Value>(workspace: string, result: ResultFile<Value>): Promise<Outcome<Value>> {
  const { file, schema } = result
  const location = path.join(fs.realpathSync(workspace), file)
  if (!fs.existsSync(location)) return violated('missing', `The scripts ended without writing ${file}.`)
  // This runs outside the sandbox, where a link could lead to the very labels that the file is scored against.
  if (fs.realpathSync(location) !== location || !fs.statSync(location).isFile()) {
    return violated('malformed', `${file} must be a plain file, with no symbolic link on the way to it.`)
  }
  if (fs.statSync(location).size > MAX_MIB * 2 ** 20) return violated('malformed', `${file} is over ${MAX_MIB} MiB.`)

  try {
    const read = file.endsWith('.json') ? await readJson(location, file) : await readRows(location, result)
    return read.ok ? check(read.value, schema) : read
  } catch (error) {
    if (codeOf(error) !== 'bad_table' && codeOf(error) !== 'unreadable_file') throw error
    return violated('malformed', messageOf(error))
  }
}

async function readJson(location: string, file: string): Promise<Outcome<Document>> {
  const text = await readText(location, file)
  try {
    return { ok: true, value: { value: JSON.parse(text), placeOf: (path) => within(file, path) } }
  } catch (error) {
    const word = [...text.matchAll(BARE_NOT_FINITE)].find(([, bare]) => bare)?.[1]
    if (word) return violated('not_finite', `${file} holds ${word}. Every number must be finite.`)
    return violated('malformed', `${file} is not JSON: ${messageOf(error)}.`)
  }
}

async function readRows(location: string, { file, schema }: ResultFile<unknown>): Promise<Outcome<Document>> {
  const { format, rows } = await readTable(location, file)
  const readers = Object.entries(columnsOf(schema)).map(([name, column]) => ({ name, read: cellReader(column) }))
  const typed = ({ cells }: Row): object => ({
    ...cells,
    ...Object.fromEntries(
      readers.map(({ name, read }) => [name, name in cells ? read(textOf(cells[name])) : undefined]),
    ),
  })
  const value = rows.map((row) => (format === 'csv' ? typed(row) : row.cells))
  const placeOf = ([index, ...rest]: readonly PropertyKey[]): string =>
    typeof index === 'number' ? within(`${file}, line ${rows[index]?.line}`, rest) : file
  return { ok: true, value: { value, placeOf } }
}

function columnsOf(schema: z.ZodType): z.core.$ZodShape {
  return schema instanceof z.ZodArray && schema.element instanceof z.ZodObject ? schema.element.shape : {}
}

function within(location: string, path: readonly PropertyKey[]): string {
  return path.length === 0 ? location : `${location}: "${z.core.toDotPath(path)}"`
}

function check<Value>(document: Document, schema: z.ZodType<Value>): Outcome<Value> {
  const parsed = schema.safeParse(document.value, { reportInput: true })
  if (parsed.success) return { ok: true, value: parsed.data }
  const [issue, ...others] = parsed.error.issues
  if (!issue) return violated('malformed', parsed.error.message)
  const found = issue.input === undefined ? ' is missing' : ` is ${clip(inspect(issue.input), 60)}`
  const more = others.length > 0 ? ` Other faults: ${others.length}.` : ''
  const location = document.placeOf(issue.path)
  return violated(kindOf(issue), `${location}${issue.path.length > 0 ? found : ''}. ${issue.message}.${more}`)
}

function kindOf({ code, input }: z.core.$ZodIssue): Violation['code'] {
  if (typeof input !== 'number') return 'malformed'
  if (!Number.isFinite(input)) return 'not_finite'
  return code === 'too_big' || code === 'too_small' ? 'out_of_range' : 'malformed'
}
