import fs from 'node:fs'
import path from 'node:path'
import { readTable, splitData } from 'stepbook/research'
import { copySets, readLabels } from '#lib/research/data/store.js'
import { harness, scratch } from '../support/run.js'

export const times = (length, make) => Array.from({ length }, (_, index) => make(index))

/** Splits these files, once `prepare` has had the workspace. `given` copies and reads what scripts would get. */
export async function splitFiles(t, files, options, prepare) {
  const h = harness(t, { files })
  prepare?.(h.workspace)
  const run = await h.run(() => splitData('split', options))
  async function given(set, fold) {
    const folder = path.join(scratch(t), 'data')
    copySets(h.folder, run.output, set, folder, fold)
    const read = async (name) =>
      (await readTable(path.join(folder, `${name}.${run.output.format}`))).rows.map(({ cells }) => cells)
    const contentOf = (file) => fs.readFileSync(path.join(folder, file), 'utf8')
    const labels = readLabels(h.folder, run.output, set, fold)
    return { folder, contentOf, labels, train: await read('train'), heldOut: await read(set) }
  }
  return { ...run, workspace: h.workspace, given, records: await h.records(), warnings: await h.records('warn') }
}

/** Splits these objects, whose label is `y`. */
export function splitRows(t, rows, options) {
  const files = { 'a.jsonl': rows.map((row) => JSON.stringify(row)).join('\n') }
  return splitFiles(t, files, { file: 'a.jsonl', label: 'y', ...options })
}
