import path from 'node:path'
import { statsOf } from '../../paths.js'
import type { Bounds } from '../../sandbox/index.js'
import { PAGE_CHARACTERS, pageOf } from '../page.js'
import { reach } from './access.js'
import { noSuchFile } from './text-file.js'
import { walk, type Entry } from './walk.js'

/** All the files under a folder if they fit on a page, and otherwise its own entries. */
export async function list(
  { path: given = '.', offset }: { path?: string; offset?: number },
  bounds: Bounds,
): Promise<string> {
  const root = reach('read', given, bounds)
  const stats = statsOf(root)
  if (!stats) throw noSuchFile(given)
  const nameOf = ({ file, kind }: Entry): string =>
    path.relative(bounds.workspace, file) + (kind === 'folder' ? '/' : '')
  if (!stats.isDirectory()) return nameOf({ file: root, kind: 'file' })

  const files: string[] = []
  let room = PAGE_CHARACTERS
  for await (const entry of walk(root, bounds)) {
    if (entry.kind === 'folder') continue
    files.push(nameOf(entry))
    if ((room -= nameOf(entry).length + 1) <= 0) break
  }
  if (room > 0) return files.length > 0 ? pageOf(files, { offset }) : 'No files.'

  const entries: string[] = []
  for await (const entry of walk(root, bounds, 1)) entries.push(nameOf(entry))
  return `[Too many files to show all. List a folder to see into it.]\n${pageOf(entries, { offset })}`
}
