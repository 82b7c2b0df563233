// Data whose examples are files: a folder with a subfolder for each class, or a table with a column of paths.
import { createHash } from 'node:crypto'
import fs from 'node:fs'
import path from 'node:path'
import { messageOf } from '../../errors.js'
import { listOf } from '../../formats/phrases.js'
import { isWithin } from '../../paths.js'
import { groupsOf } from '../statistics.js'
import { textOf } from './cells.js'
import { badSplit } from './errors.js'
import { setNamed } from './partition.js'
import type { Row, Table } from './types.js'

/** The column of paths in the table that is made of a folder. */
export const PATH_COLUMN = 'path'

/** What file managers and archivers leave behind. */
const CLUTTER = /^(\.|(thumbs\.db|desktop\.ini|__MACOSX)$)/i
/** It begins with a letter or has one second, as in `.7z`. The number in `cat.12` is part of the name. */
const EXTENSION = /(\.[a-z]{2,5}(?=\.(gz|bz2|xz|zst)$))?\.(gz|\d?[a-z][a-z\d]{0,11})$/i

/** A table whose column of paths now holds stored names: the hash of a file's content, and its extension. */
export interface HashedTable {
  table: Table
  /** The absolute path of a file, for each stored name. */
  originals: Map<string, string>
  /** The files and folders that hold all the originals. */
  locations: string[]
}

/** Lists a folder as a table of paths and classes. `strays` are the files that lie in no subfolder. */
export function readFolder(folder: string, name: string, label: string): { table: Table; strays: string[] } {
  let files: string[][]
  try {
    files = filesIn(folder)
  } catch (error) {
    throw badSplit(`${name} cannot be read as a folder: ${messageOf(error)}.`)
  }
  const sorted = files.filter(({ length }) => length > 1)
  const classes = [...new Set(sorted.map(([subfolder = '']) => subfolder))]
  if (classes.length < 2) {
    throw badSplit(`${name} needs a subfolder of files for each class, two at least, but has ${classes.length}.`)
  }
  if (classes.every(setNamed)) {
    const advice = 'Give one of them as the folder, or list the files in a table and give files and key.'
    throw badSplit(`${name} has the subfolders ${listOf(classes)}, which are sets and not classes. ${advice}`)
  }
  const rows = sorted.map((names, index) => ({
    line: index + 1,
    cells: { [PATH_COLUMN]: path.join(folder, ...names), [label]: names[0] },
  }))
  const strays = files.filter(({ length }) => length === 1).flat()
  return { table: { format: 'csv', columns: [PATH_COLUMN, label], rows }, strays }
}

/** Hashes each row's file, a piece at a time. Paths start from the table's folder, or else from the workspace. */
export async function hashFiles(
  table: Table,
  column: string,
  { source, name, workspace, signal }: { source: string; name: string; workspace: string; signal: AbortSignal },
): Promise<HashedTable> {
  const fileOf = (base: string, { cells }: Row): string => path.resolve(base, textOf(cells[column]))
  const bases = [path.dirname(source), workspace]
  const base = bases.find((each) => table.rows.some((row) => fs.existsSync(fileOf(each, row)))) ?? path.dirname(source)

  const originals = new Map<string, string>()
  const rows: Row[] = []
  for (const row of table.rows) {
    signal.throwIfAborted()
    const file = fileOf(base, row)
    const hash = await hashOf(file).catch((error: unknown) => {
      throw badSplit(`${name}, line ${row.line}: ${file} cannot be read (${messageOf(error)}). Fix or remove it.`)
    })
    const stored = hash + extensionOf(path.basename(file))
    originals.set(stored, file)
    rows.push({ ...row, cells: { ...row.cells, [column]: stored } })
  }
  const files = table.rows.map((row) => fileOf(base, row))
  return { table: { ...table, rows }, originals, locations: locationsOf(files, workspace) }
}

/** With its dot, or empty. That of `scan.nii.gz` is `.nii.gz`. */
export function extensionOf(name: string): string {
  return EXTENSION.exec(name)?.[0] ?? ''
}

/** The hash in a stored name. */
export function contentOf(stored: string): string {
  return stored.replace(/\..*/, '')
}

/** The names on the way to each file, in an order that is the same on every machine. Links are followed. */
function filesIn(folder: string): string[][] {
  const names = fs.readdirSync(folder).filter((name) => !CLUTTER.test(name))
  return names.sort().flatMap((name) => {
    const entry = path.join(folder, name)
    return fs.statSync(entry).isDirectory() ? filesIn(entry).map((below) => [name, ...below]) : [[name]]
  })
}

async function hashOf(file: string): Promise<string> {
  // Reading a pipe would wait for ever.
  if (!fs.statSync(file).isFile()) throw new Error('it is not a plain file')
  const hash = createHash('sha256')
  for await (const piece of fs.createReadStream(file)) hash.update(piece as Buffer)
  return hash.digest('hex').slice(0, 32)
}

/** Where these files lie, and where those that are links lead. */
function locationsOf(files: readonly string[], workspace: string): string[] {
  const listed = enclosing(files, workspace)
  const real = listed.map((each) => fs.realpathSync(each))
  const targets = files.map((file) => fs.realpathSync(file))
  const elsewhere = targets.filter((target) => !real.some((each) => isWithin(each, target)))
  return [...listed, ...enclosing(elsewhere, fs.realpathSync(workspace))]
}

/** The nearest folder around all these files. One that holds the workspace cannot be hidden, but its parts can. */
function enclosing(files: readonly string[], workspace: string): string[] {
  let [common] = files
  if (common === undefined) return []
  for (const file of files) while (!isWithin(common, file)) common = path.dirname(common)
  if (!isWithin(common, workspace)) return [common]
  const parts = groupsOf(files, (file) => path.relative(common, file).split(path.sep)[0])
  return parts.flatMap((part) => enclosing(part, workspace))
}
