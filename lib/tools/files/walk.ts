import fs from 'node:fs'
import path from 'node:path'
import type { Ignore } from 'ignore'
import { ancestorsOf, isWithin, statsOf } from '../../paths.js'
import type { Bounds } from '../../sandbox/index.js'
import { accessDenialFor } from './access.js'
import { matchingWithTimeout } from './match-timeout.js'

/** These are skipped even if no .gitignore lists them. */
const ALWAYS_IGNORED = new Set(['node_modules', '.venv', '__pycache__'])

export interface Entry {
  file: string
  kind: 'file' | 'folder' | 'other'
}

/** The rules of one .gitignore, and the folder that it is in. */
interface Rules {
  folder: string
  matcher: Ignore
}

/**
 * Yields the entries that a model may see and git does not ignore, depth first in name order. Does not follow links.
 */
export async function* walk(root: string, bounds: Bounds, depth = Infinity): AsyncGenerator<Entry> {
  const timed = matchingWithTimeout()

  async function* visit(folder: string, outer: Rules[], levels: number): AsyncGenerator<Entry> {
    const rules = [...(await rulesIn(folder)), ...outer]
    const found = await fs.promises.readdir(folder, { withFileTypes: true }).catch((error: unknown) => {
      if (folder === root) throw error
      return []
    })
    const entries = found
      .filter(({ name }) => !ALWAYS_IGNORED.has(name))
      .map((entry) => ({ file: path.join(folder, entry.name), kind: kindOf(entry) }))
      .sort((a, b) => (a.file < b.file ? -1 : 1))
    for (let start = 0; start < entries.length; start += 500) {
      const batch = entries.slice(start, start + 500)
      for (const entry of timed('a rule in .gitignore', () => batch.filter((each) => !isIgnored(each, rules)))) {
        if (accessDenialFor('read', entry.file, bounds)) continue
        yield entry
        if (entry.kind === 'folder' && levels > 1) yield* visit(entry.file, rules, levels - 1)
      }
    }
  }

  const inherited = (await Promise.all(foldersAbove(root, bounds.workspace).map(rulesIn))).flat()
  // Rules that ignore the root itself would hide everything, although the caller asked for that folder.
  const isRootIgnored = timed('a rule in .gitignore', () => isIgnored({ file: root, kind: 'folder' }, inherited))
  yield* visit(root, isRootIgnored ? [] : inherited, depth)
}

/** The folders whose rules apply to this one, innermost first, up to the repository root or else the workspace. */
function foldersAbove(root: string, workspace: string): string[] {
  const top = [root, ...ancestorsOf(root)].find((folder) => fs.existsSync(path.join(folder, '.git'))) ?? workspace
  return ancestorsOf(root).filter((folder) => isWithin(top, folder))
}

async function rulesIn(folder: string): Promise<Rules[]> {
  const file = path.join(folder, '.gitignore')
  if (!fs.existsSync(file) || !statsOf(file)?.isFile()) return []
  const { default: ignore } = await import('ignore')
  return [
    {
      folder,
      matcher: ignore({ ignorecase: false, allowRelativePaths: true }).add(await fs.promises.readFile(file, 'utf8')),
    },
  ]
}

/** The innermost .gitignore with a matching rule decides. */
function isIgnored({ file, kind }: Entry, rules: readonly Rules[]): boolean {
  for (const { folder, matcher } of rules) {
    const { ignored, unignored } = matcher.test(path.relative(folder, file) + (kind === 'folder' ? '/' : ''))
    if (ignored || unignored) return ignored
  }
  return false
}

function kindOf(entry: fs.Dirent): Entry['kind'] {
  if (entry.isDirectory()) return 'folder'
  return entry.isFile() ? 'file' : 'other'
}
