import fs from 'node:fs/promises'
import path from 'node:path'
import { messageOf, StepbookError } from '../../errors.js'
import { clip, listOf } from '../../formats/phrases.js'
import { maskText, secretsOf } from '../../formats/secrets.js'
import { statsOf } from '../../paths.js'
import type { Bounds } from '../../sandbox/index.js'
import { linesOf, PAGE_CHARACTERS } from '../page.js'
import { resolveAllowed } from './access.js'
import { matchingWithTimeout } from './match-timeout.js'
import { decode, MAX_FILE_BYTES, noSuchFile, shownText } from './text-file.js'
import { walk } from './walk.js'

/** How much of a long line is shown, around its first match. */
const SHOWN_CHARACTERS = 300
const NO_FILES = 'No matches: there is no file to search there. Leave out path and glob to search them all.'

interface Query {
  pattern: string
  path?: string
  glob?: string
}

/** The lines that match, as `FILE:LINE:TEXT`. */
export async function search(query: Query, bounds: Bounds, signal: AbortSignal): Promise<string> {
  const pattern = compile(query.pattern)
  const timed = matchingWithTimeout()
  const secrets = secretsOf()
  const found: string[] = []
  const skipped: string[] = []
  const notUtf8: string[] = []
  const notices = (): string =>
    noticeOf('Too large or unreadable, so not searched', skipped) +
    noticeOf('Not UTF-8, so only ASCII text is sure to be found and shown correctly', notUtf8)
  let remaining = PAGE_CHARACTERS
  let hasSearched = false

  for await (const file of filesFor(query, bounds)) {
    signal.throwIfAborted()
    hasSearched = true
    const name = path.relative(bounds.workspace, file)
    const bytes = await contentOf(file)
    if (!bytes) skipped.push(name)
    const content = bytes && decode(bytes)
    if (content?.encoding === 'latin1') notUtf8.push(name)
    // Mask first, or a series of patterns could reveal a secret by whether they match.
    const lines = linesOf(maskText(content ? shownText(content) : '', secrets))
    const columns = timed('the pattern', () => lines.map((line) => line.search(pattern)))
    for (const [index, column] of columns.entries()) {
      if (column < 0) continue
      const hit = `${name}:${index + 1}:${around(lines[index] ?? '', column)}`
      if ((remaining -= hit.length + 1) < 0)
        return `${found.join('\n')}\n[There are more. Narrow the pattern, path or glob.]${notices()}`
      found.push(hit)
    }
  }
  return (found.join('\n') || (hasSearched || !(query.path || query.glob) ? 'No matches.' : NO_FILES)) + notices()
}

function noticeOf(what: string, names: readonly string[]): string {
  return names.length > 0 ? `\n[${what}: ${clip(listOf(names), 350)}]` : ''
}

async function* filesFor({ path: given = '.', glob }: Query, bounds: Bounds): AsyncGenerator<string> {
  const root = resolveAllowed('read', given, bounds)
  const stats = statsOf(root)
  if (!stats) throw noSuchFile(given)
  if (stats.isFile()) yield root
  if (!stats.isDirectory()) return

  const timed = matchingWithTimeout()
  const matches = glob && (await import('picomatch')).default(glob, { dot: true, basename: !glob.includes('/') })
  for await (const { file, kind } of walk(root, bounds)) {
    if (kind !== 'file') continue
    const names = [root, bounds.workspace].map((folder) => path.relative(folder, file))
    if (!matches || timed('the glob', () => names.some((name) => matches(name)))) yield file
  }
}

async function contentOf(file: string): Promise<Buffer | undefined> {
  try {
    return (await fs.stat(file)).size > MAX_FILE_BYTES ? undefined : await fs.readFile(file)
  } catch {
    return undefined
  }
}

/** JavaScript has no `(?i)`, which is how models ask to ignore case. */
function compile(pattern: string): RegExp {
  // Without the `u` flag `\p{L}` matches literally, but with it an unnecessary backslash is an error.
  const flag = /\\p\{/i.test(pattern) ? 'u' : ''
  try {
    return pattern.startsWith('(?i)') ? new RegExp(pattern.slice(4), `i${flag}`) : new RegExp(pattern, flag)
  } catch (error) {
    throw new StepbookError(
      'bad_pattern',
      `${messageOf(error)}. Put a backslash before a character that is meant as it is.`,
    )
  }
}

function around(line: string, column: number): string {
  const start = line.length > SHOWN_CHARACTERS ? Math.max(0, column - SHOWN_CHARACTERS / 3) : 0
  return clip(start > 0 ? `…${line.slice(start)}` : line, SHOWN_CHARACTERS)
}
