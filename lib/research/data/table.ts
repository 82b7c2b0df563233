import path from 'node:path'
import { messageOf } from '../../errors.js'
import { isObject } from '../../formats/json.js'
import { readText } from '../../formats/text.js'
import { textOf } from './cells.js'
import { badTable, csvLine, parseCsv } from './csv.js'
import type { Format, Row, Table } from './types.js'

/**
 * Reads CSV or JSON Lines as people save them, or throws `bad_table` with the line and the cause. It is not a step, so
 * call it inside one. `name` is what its errors call the file.
 */
export async function readTable(file: string, name: string = file): Promise<Table> {
  const text = await readText(file, name).catch((error: unknown) => {
    throw badTable(messageOf(error))
  })
  const isJson = /^\.(jsonl|ndjson|json)$/i.test(path.extname(file)) || /^\s*\{\s*"/.test(text)
  const table = isJson ? parseJsonLines(text, name) : await parseCsv(text, name)
  if (table.rows.length === 0) throw badTable(`${name} has no rows of data.`)
  return table
}

/** A table in the one form that scripts are given: UTF-8, LF and, for CSV, commas. */
export function tableText(format: Format, columns: readonly string[], rows: readonly unknown[][]): string {
  const lines =
    format === 'csv'
      ? [csvLine(columns), ...rows.map((cells) => csvLine(cells.map(textOf)))]
      : rows.map((cells) => JSON.stringify(Object.fromEntries(columns.map((column, index) => [column, cells[index]]))))
  return `${lines.join('\n')}\n`
}

function parseJsonLines(text: string, name: string): Table {
  const rows = text.split('\n').flatMap((content, index) => {
    const line = index + 1
    return content.trim() === '' ? [] : { line, cells: objectIn(content.trim(), `${name}, line ${line}`) }
  })
  return { format: 'jsonl', columns: [...new Set(rows.flatMap(({ cells }) => Object.keys(cells)))], rows }
}

function objectIn(json: string, location: string): Row['cells'] {
  const advice = 'JSON Lines has one whole object on each line, with no list around them and no commas between.'
  let value: unknown
  try {
    value = JSON.parse(json)
  } catch (error) {
    const fix = /[:[,]\s*-?(NaN|Infinity)\b/.test(json) ? 'JSON has no NaN or Infinity. Write null.' : advice
    throw badTable(`${location}: this is not JSON (${messageOf(error)}). ${fix}`)
  }
  if (!isObject(value)) throw badTable(`${location}: this is not an object. ${advice}`)
  // A float that large is written with a point or an exponent, and loses nothing.
  const huge = json
    .replace(/"(\\.|[^"\\])*"/g, '')
    .match(/(?<![\d.])\d{16,}(?![\d.e])/gi)
    ?.find((digits) => !Number.isSafeInteger(Number(digits)))
  if (huge) throw badTable(`${location}: ${huge} is too large to be read exactly. Put it in quotes.`)
  return value
}
