import path from 'node:path'
import { statsOf } from '../../paths.js'
import type { Bounds } from '../../sandbox/index.js'
import { PAGE_CHARACTERS, pageOf } from '../page.js'
import { resolveAllowed } from './access.js'
import { noSuchFile } from './text-file.js'
import { walk, type Entry } from './walk.js'

/** Lists all files under a folder if they fit on one page, and otherwise only its direct entries. */
export async function list(
  { path: given = '.', offset }: { path?: string; offset?: number },
  bounds: Bounds,
): Promise<string> {
  const root = resolveAllowed('read', given, bounds)
  const stats = statsOf(root)
  if (!stats) throw noSuchFile(given)
  const nameOf = ({ file, kind }: Entry): string =>
    path.relative(bounds.workspace, file) + (kind === 'folder' ? '/' : '')
  if (!stats.isDirectory()) return nameOf({ file: root, kind: 'file' })

  const files: string[] = []
  let remaining = PAGE_CHARACTERS
  for await (const entry of walk(root, bounds)) {
    if (entry.kind === 'folder') continue
    files.push(nameOf(entry))
    if ((remaining -= nameOf(entry).length + 1) <= 0) break
  }
  if (remaining > 0) return files.length > 0 ? pageOf(files, { offset }) : 'No files.'

  const entries: string[] = []
  for await (const entry of walk(root, bounds, 1)) entries.push(nameOf(entry))
  return `[Too many files to show all. List a folder to see into it.]\n${pageOf(entries, { offset })}`
}
