import fs from 'node:fs'
import { fileURLToPath, pathToFileURL } from 'node:url'
import { isUserCode } from './own-code.js'
import { aliasedPaths } from './tsconfig.js'

const ENDINGS = ['.ts', '.js', '/index.ts', '/index.js', '.tsx', '.jsx', '.json', '/index.tsx', '/index.jsx']

/** The spelling under which an import's file exists, since TypeScript may leave out its ending or write `.js`. */
export function spellingOf(specifier: string, parentURL: string): string | undefined {
  const sources = [specifier.replace(/\.([cm]?)js(x?)$/, '.$1ts$2'), specifier.replace(/\.js$/, '.tsx')]
  const spellings = [specifier, ...sources, ...ENDINGS.map((ending) => specifier + ending)]
  return spellings.find((spelling) => isFile(new URL(spelling, parentURL)))
}

/** The URL of the file that an alias from tsconfig.json names. Some aliases only lead to a package's types. */
export function aliasedFile(specifier: string, parentURL: string): string | undefined {
  return aliasedPaths(specifier, fileURLToPath(parentURL))
    .map((file) => spellingOf(pathToFileURL(file).href, parentURL))
    .find((url) => url !== undefined && !/\.d\.[cm]?ts$/.test(url))
}

/**
 * The same, if that file is the user's own. A tsconfig.json that cannot be read matters only to an import that Node cannot
 * find, so here it is passed over.
 */
export function aliasedOwnFile(specifier: string, parentURL: string): string | undefined {
  try {
    const url = aliasedFile(specifier, parentURL)
    return url !== undefined && isUserCode(url) ? url : undefined
  } catch {
    return undefined
  }
}

function isFile(url: URL): boolean {
  return fs.existsSync(url) && fs.statSync(url).isFile()
}
