import fs from 'node:fs'
import path from 'node:path'
import { codeOf } from '../errors.js'
import { statsOf } from '../paths.js'
import { DEFAULT_DIR } from '../run/index.js'

/** Their files are not listed, since nobody has made them by hand. */
const SKIPPED = ['.git', DEFAULT_DIR, 'node_modules', '.venv', '__pycache__']

/** The files in a folder, relative to it. */
export function filesIn(folder: string): string[] {
  return [...entriesIn(folder)]
    .filter(({ entry }) => !entry.isDirectory() && entry.name !== '.git')
    .map(({ file }) => path.relative(folder, file))
}

/** Those of them that have been written since a time. */
export function writtenSince(folder: string, time: string): string[] {
  return filesIn(folder).filter((file) => changedAt(path.join(folder, file)) > Date.parse(time))
}

/** The tops of the repositories in a folder, without worktrees and submodules, whose branches are kept elsewhere. */
export function repositoriesIn(folder: string): string[] {
  return [...entriesIn(folder)]
    .filter(({ entry }) => entry.name === '.git' && entry.isDirectory())
    .map(({ file }) => path.dirname(file))
}

/** The folders of runs in a folder. */
export function storesInside(folder: string): string[] {
  return [...entriesIn(folder)]
    .filter(({ entry }) => entry.name === DEFAULT_DIR && entry.isDirectory())
    .map(({ file }) => file)
}

/** Unlike the time of modification, this one is not carried over by a copy. */
function changedAt(file: string): number {
  return Math.floor(statsOf(file)?.ctimeMs ?? 0)
}

/** Follows no link. */
function* entriesIn(folder: string): Generator<{ file: string; entry: fs.Dirent }> {
  for (const entry of listingOf(folder)) {
    const file = path.join(folder, entry.name)
    yield { file, entry }
    if (entry.isDirectory() && !SKIPPED.includes(entry.name)) yield* entriesIn(file)
  }
}

function listingOf(folder: string): fs.Dirent[] {
  try {
    return statsOf(folder)?.isDirectory() ? fs.readdirSync(folder, { withFileTypes: true }) : []
  } catch (error) {
    if (codeOf(error) === 'EACCES') return []
    throw error
  }
}
