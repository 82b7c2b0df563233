import path from 'node:path'
import { digestOf } from '../formats/digest.js'
import { listOf, suggest } from '../formats/phrases.js'
import { step, type StepContext } from '../index.js'
import { isWithin } from '../paths.js'
import { textOf } from './data/cells.js'
import { badSplit } from './data/errors.js'
import { contentOf, hashFiles, PATH_COLUMN, readFolder } from './data/files.js'
import { findLeaks } from './data/leaks/index.js'
import { settingsOf, type Settings, type SplitOptions } from './data/options.js'
import { crossingDuplicates, partition, partitionInTime, type Partition } from './data/partition.js'
import { ROW_ID, writeFiles, writeSets, type DataSplit } from './data/store.js'
import { readTable } from './data/table.js'
import { readTimeline, timeBlocks } from './data/time.js'
import type { Row, Table } from './data/types.js'
import { dataWarnings, shuffledTimeWarnings } from './data/warnings.js'

/** Splits labelled data into seeded train, validation and test sets, as a step, and keeps them in the run's folder. */
export function splitData(name: string, options: SplitOptions): Promise<DataSplit> {
  return step(name, settingsOf(name, options), split)
}

async function split(given: Settings, context: StepContext): Promise<DataSplit> {
  const { id, workspace, runId, runFolder, signal, warn } = context
  const settings =
    given.folder === undefined ? given : { ...given, stratum: given.stratum ?? given.label, files: PATH_COLUMN }
  const { label, drop, key, group, time, gap, folds, files } = settings
  const name = settings.folder ?? settings.file ?? ''
  const source = path.resolve(workspace, name)
  const listed = await readSource(source, name, settings, context)
  checkColumns(listed, name, settings)
  const hashed = files === undefined ? undefined : await hashFiles(listed, files, { source, name, workspace, signal })
  const table = hashed?.table ?? listed
  const { rows } = table

  const timeline = time === undefined ? undefined : readTimeline(rows, time, gap, name)
  const sets = timeline ? partitionInTime(rows, settings, timeline, name) : partition(rows, settings, name)
  checkSizes(sets, rows.length, name, settings)

  const features = table.columns.filter((column) => ![label, key, ...drop].includes(column))
  const doubts = findLeaks({ name, rows, parts: sets.parts, label, features, group, files, timeline })
  const warnings = dataWarnings(table, name, label, features)
  if (key !== undefined && !timeline) warnings.push(...shuffledTimeWarnings(table, name, sets.parts))
  for (const { code, message } of [...warnings, ...doubts]) warn(code, message)

  // The same row under two groups is still a duplicate.
  const compared = features.filter((column) => column !== group)
  const identityOf = ({ cells }: Row): unknown =>
    files === undefined ? compared.map((column) => cells[column]) : contentOf(textOf(cells[files]))
  const otherSources = hashed?.locations.filter((location) => !isWithin(source, location)) ?? []
  const [first] = sets.validation
  const result: DataSplit = {
    source,
    format: table.format,
    features,
    label,
    rows: { train: first.train.length, validation: first.heldOut.length, test: sets.test.heldOut.length },
    duplicates: crossingDuplicates(sets.parts, identityOf),
    testDigest: digestOf(sets.test.heldOut.map(({ cells }) => digestOf(cells)).sort()),
    folder: path.join(runId, 'splits', digestOf(id)),
    ...(doubts.length > 0 && { doubts }),
    ...(folds && { folds, foldRows: sets.validation.map(({ heldOut }) => heldOut.length) }),
    ...(time && { time }),
    ...(gap && { gap: { length: gap, rows: rows.length - sets.parts.flat().length } }),
    ...(files && { files }),
    ...(otherSources.length > 0 && { otherSources }),
  }
  const groupOf = ({ cells }: Row): string | undefined => group && textOf(cells[group])
  writeSets(runFolder, result, sets, (heldOut) => (timeline ? timeBlocks(heldOut, timeline) : groupOf))
  if (hashed) await writeFiles(runFolder, result, hashed.originals, signal)
  return result
}

async function readSource(source: string, name: string, settings: Settings, context: StepContext): Promise<Table> {
  if (settings.folder === undefined) return readTable(source, name)
  if (isWithin(source, context.workspace)) {
    throw badSplit(`${name} holds the workspace, so it cannot be hidden. Move the classes to a folder of their own.`)
  }
  const { table, strays } = readFolder(source, name, settings.label)
  if (strays.length > 0) {
    context.warn('files_skipped', `${name}: files outside the classes' subfolders are left out: ${listOf(strays)}.`)
  }
  return table
}

function checkColumns({ columns, rows }: Table, name: string, settings: Settings): void {
  const { label, drop, key, group, stratum, time, files } = settings
  const needed = [label, key, group, stratum, time, files].filter((column) => column !== undefined)
  const unknown = [...needed, ...drop].find((column) => !columns.includes(column))
  if (unknown) throw badSplit(`${name} has no column "${unknown}".${suggest(unknown, columns)}`)
  if (columns.includes(ROW_ID) && !drop.includes(ROW_ID)) {
    throw badSplit(`${name} has a column "${ROW_ID}", which the split adds. Rename or drop it.`)
  }
  if (files !== undefined && [label, key, time, ...drop].includes(files)) {
    throw badSplit(`${name}: "${files}" holds the paths of the files, so it cannot be label, key, time or dropped.`)
  }
  if (time === label) throw badSplit(`${name}: "${label}" cannot be both the label and the time.`)
  for (const column of needed) {
    const blank = rows.find(({ cells }) => textOf(cells[column]) === '')
    if (blank) throw badSplit(`${name}, line ${blank.line}: "${column}" is blank. Fill it or remove the row.`)
  }
}

function checkSizes({ validation, test }: Partition, count: number, name: string, settings: Settings): void {
  const { key, time, gap, folds } = settings
  const sizes = {
    train: Math.min(...validation.map(({ train }) => train.length)),
    validation: Math.min(...validation.map(({ heldOut }) => heldOut.length)),
    test: test.heldOut.length,
  }
  const [empty] = Object.entries(sizes).find(([, size]) => size === 0) ?? []
  if (!empty) return
  const fix = gap ? 'shorten the gap' : folds ? 'use fewer folds' : 'change the shares'
  const advice = key
    ? `Give some rows "${empty}" as their "${key}".`
    : `Add rows or ${time ? 'times' : 'groups'}, or ${fix}.`
  throw badSplit(`${name}: its ${count} rows leave the ${empty} set empty. ${advice}`)
}
