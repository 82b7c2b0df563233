// What the harnesses need of data that came from `splitData`.
import path from 'node:path'
import { removeFolder } from '../../temporary.js'
import { DATA_FOLDER, type Furnish } from '../climb/checkouts.js'
import type { Part } from '../climb/harness.js'
import { copySets, type DataSplit, type LabelRow } from '../data/store.js'
import { groupsOf } from '../statistics.js'

export function sourcesOf({ source, otherSources = [] }: DataSplit): string[] {
  return [source, ...otherSources]
}

export function furnishSets(data: DataSplit, { set, fold }: Part): Furnish {
  return (folder, { runFolder }) => {
    removeFolder(path.join(folder, DATA_FOLDER))
    copySets(runFolder, data, set, path.join(folder, DATA_FOLDER), fold)
  }
}

/** The ids of the held-out rows, by group. */
export function clustersOf(rows: readonly LabelRow[]): number[][] {
  return groupsOf([...rows.keys()], (id) => rows[id]?.group ?? id)
}
