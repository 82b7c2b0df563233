import fs from 'node:fs'
import path from 'node:path'
import { fileURLToPath } from 'node:url'
import { parse } from '../../inlined/es-module-lexer.js'
import { compile, syntaxErrorIn } from './compile.js'
import { isUserCode } from './own-code.js'

export interface Source {
  format: 'module' | 'commonjs'
  source: string
}

/** What a project that compiles to CommonJS takes for granted, and how to tell that a file uses each. */
const COMMONJS_NAMES = { __dirname: /\b__dirname\b/, __filename: /\b__filename\b/, require: /(?<![.\w])require[.(]/ }

/** The query by which `importFlow` asks for a flow to be evaluated anew. */
const CACHE_KEY = /\?stepbook-cache-key=\w+$/

/** By URL, cache key and all. Node evaluates each URL once, so a file that is read again under it could only mislead. */
const sources = new Map<string, Source | undefined>()

/** The URL of a file as this module imports it. The user's files take the cache key of their importer. */
export function instanceUrl(url: string, parentURL: string): string {
  return isUserCode(url) && !/[?#]/.test(url) ? url + (CACHE_KEY.exec(parentURL)?.[0] ?? '') : url
}

/**
 * A file's source as JavaScript, or nothing if the file is for Node to load. A file with module syntax
 * is taken for a module whatever package.json says.
 */
export function sourceOf(url: string): Source | undefined {
  if (!sources.has(url)) sources.set(url, readSource(url))
  return sources.get(url)
}

function readSource(url: string): Source | undefined {
  const file = url.startsWith('file:') ? fileURLToPath(url) : ''
  if (file.endsWith('.cts')) return { format: 'commonjs', source: compile(file, 'cjs') }
  if (/\.(m?ts|[jt]sx)$/.test(file)) return { format: 'module', source: withCommonJsNames(compile(file, 'esm'), file) }
  if (!/\.m?js$/.test(file) || !isUserCode(url)) return undefined
  const source = fs.readFileSync(file, 'utf8')
  return lex(source)?.[3] ? { format: 'module', source: withCommonJsNames(source, file) } : undefined
}

/** A source's imports and exports, and whether it has any. Returns nothing if it does not parse: Node then says why. */
export function lex(source: string): ReturnType<typeof parse> | undefined {
  try {
    return parse(source)
  } catch {
    return undefined
  }
}

/** An import is hoisted, so one at the end moves no line and no column. */
function withCommonJsNames(source: string, file: string): string {
  // Code that tests for a name is written to do without it.
  const names = Object.entries(COMMONJS_NAMES)
    .filter(([name, use]) => use.test(source) && !source.includes(`typeof ${name}`) && !declares(source, name))
    .map(([name]) => name)
  if (names.length === 0) return source
  const definitions = `import { createRequire } from 'node:module'
    export const __filename = ${JSON.stringify(file)}, __dirname = ${JSON.stringify(path.dirname(file))}
    export const require = createRequire(__filename)`
  return `${source}\n;import { ${names.join(', ')} } from "${moduleUrl(definitions)}"`
}

/** Whether a module has a variable of this name at its top level. */
function declares(source: string, name: string): boolean {
  const [imports = [], exports = []] = lex(source) ?? []
  const binding = new RegExp(`\\b${name}\\b(?!\\s+as\\b)`)
  return (
    imports.some((each) => each.type === 'static' && binding.test(source.slice(each.importStart, each.start))) ||
    exports.some((each) => each.type === 'direct' && each.localName === name) ||
    syntaxErrorIn(`${source}\n;let ${name}`) !== undefined
  )
}

/** The URL of a module with this source. */
export function moduleUrl(source: string): string {
  return `data:text/javascript;base64,${Buffer.from(source).toString('base64')}`
}
