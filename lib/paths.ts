import fs from 'node:fs'
import path from 'node:path'
import { codeOf, StepbookError } from './errors.js'

const MAX_LINKS = 40

/** A symbolic link and its unresolved target. */
export interface Link {
  path: string
  target: string
}

/** Whether a path is this folder or is inside it. Both must be absolute and normalized. */
export function isWithin(folder: string, file: string): boolean {
  return file === folder || file.startsWith(folder === '/' ? folder : `${folder}/`)
}

/** The ancestors of a path, innermost first. */
export function ancestorsOf(file: string): string[] {
  const parent = path.dirname(file)
  return parent === file ? [] : [parent, ...ancestorsOf(parent)]
}

/** Resolves an absolute path, which need not exist, and lists the symbolic links that it traverses. */
export function trace(file: string): { real: string; links: Link[] } {
  const links: Link[] = []
  const remaining = file.split('/')
  let real = '/'
  for (let name; (name = remaining.shift()) !== undefined;) {
    const next = path.join(real, name)
    const stats = statsOf(next)
    if (!stats?.isSymbolicLink()) {
      // On a case-insensitive file system, this returns the canonical spelling.
      real = stats ? fs.realpathSync.native(next) : next
      continue
    }
    const target = fs.readlinkSync(next)
    if (links.push({ path: next, target }) > MAX_LINKS) {
      throw new StepbookError('link_loop', `${file} leads through a loop of symbolic links. Remove one of them.`)
    }
    if (path.isAbsolute(target)) real = '/'
    remaining.unshift(...target.split('/'))
  }
  return { real, links }
}

/** Resolves an absolute path. Unlike `fs.realpath`, the path need not exist. */
export function realPath(file: string): string {
  return trace(file).real
}

/** `lstat`, or undefined if nothing is there. Other errors throw, since something may exist at the path. */
export function statsOf(file: string): fs.Stats | undefined {
  try {
    return fs.lstatSync(file, { throwIfNoEntry: false })
  } catch (error) {
    if (codeOf(error) === 'ENOTDIR') return undefined
    throw error
  }
}
