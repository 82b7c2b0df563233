import fs from 'node:fs'
import { fileURLToPath, pathToFileURL } from 'node:url'
import { projectOf } from './tsconfig.js'

const ENDINGS = ['.ts', '.js', '/index.ts', '/index.js', '.tsx', '.jsx', '.json', '/index.tsx', '/index.jsx']

/** The spelling under which an import's file exists, since TypeScript may leave out its ending or write `.js`. */
export function spellingOf(specifier: string, parentURL: string): string | undefined {
  const sources = [specifier.replace(/\.([cm]?)js(x?)$/, '.$1ts$2'), specifier.replace(/\.js$/, '.tsx')]
  const spellings = [specifier, ...sources, ...ENDINGS.map((ending) => specifier + ending)]
  return spellings.find((spelling) => isFile(new URL(spelling, parentURL)))
}

/** The URL of the file that an alias from tsconfig.json names. Some aliases only lead to a package's types. */
export function aliasedFile(specifier: string, parentURL: string): string | undefined {
  return (projectOf(fileURLToPath(parentURL)).matchPaths?.(specifier) ?? [])
    .map((file) => spellingOf(pathToFileURL(file).href, parentURL))
    .find((url) => url !== undefined && !/\.d\.[cm]?ts$/.test(url))
}

function isFile(url: URL): boolean {
  return fs.existsSync(url) && fs.statSync(url).isFile()
}
