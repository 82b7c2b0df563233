import fs from 'node:fs'
import path from 'node:path'
import { codeOf } from '../errors.js'
import { statsOf } from '../paths.js'

/** They hold nothing that anyone has made by hand. */
const SKIPPED = ['.git', '.stepbook', 'node_modules', '.venv', '__pycache__']

/** The files in a folder that have been written since a time, relative to it. */
export function writtenSince(folder: string, time: string): string[] {
  const since = Date.parse(time)
  return [...entriesIn(folder)]
    .filter(({ file, entry }) => !entry.isDirectory() && entry.name !== '.git' && changedAt(file) > since)
    .map(({ file }) => path.relative(folder, file))
}

/** The tops of the repositories in a folder, without worktrees and submodules, whose branches are kept elsewhere. */
export function repositoriesIn(folder: string): string[] {
  return [...entriesIn(folder)]
    .filter(({ entry }) => entry.name === '.git' && entry.isDirectory())
    .map(({ file }) => path.dirname(file))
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
