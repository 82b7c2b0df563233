import fs from 'node:fs'
import path from 'node:path'
import { fileURLToPath } from 'node:url'
import { parse } from '../../inlined/es-module-lexer.js'
import { transform } from '../../inlined/sucrase.js'
import { isUserCode } from './own-code.js'
import { compilerOptionsFor } from './tsconfig.js'

export interface Source {
  format: 'module' | 'commonjs'
  source: string
}

/** What a project that compiles to CommonJS takes for granted, and how to tell that a file uses each. */
const COMMONJS_NAMES = { __dirname: /\b__dirname\b/, __filename: /\b__filename\b/, require: /(?<![.\w])require[.(]/ }

/**
 * A file's source as JavaScript, or nothing if the file is for Node to load. It strips types, keeping each line where it
 * was, and takes a file with module syntax for a module whatever package.json says.
 */
export function sourceOf(url: string): Source | undefined {
  const file = url.startsWith('file:') ? fileURLToPath(url) : ''
  if (file.endsWith('.cts')) return { format: 'commonjs', source: compile(file, ['imports']) }
  if (/\.(m?ts|[jt]sx)$/.test(file)) return { format: 'module', source: withCommonJsNames(compile(file, []), file) }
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

function compile(file: string, more: 'imports'[]): string {
  const source = fs.readFileSync(file, 'utf8').replace(/^\uFEFF/, '')
  const options = { disableESTransforms: true, preserveDynamicImport: true, filePath: file }
  if (!file.endsWith('x')) return transform(source, { ...options, transforms: ['typescript', ...more] }).code
  const { jsx, jsxImportSource, jsxFactory, jsxFragmentFactory } = compilerOptionsFor(file)
  return transform(source, {
    ...options,
    transforms: ['typescript', 'jsx'],
    // With `preserve`, a framework compiles JSX, and those that do need no `React` in scope.
    jsxRuntime: jsx === undefined || jsx === 'react' ? 'classic' : 'automatic',
    jsxImportSource,
    jsxPragma: jsxFactory,
    jsxFragmentPragma: jsxFragmentFactory,
    production: true,
  }).code
}

/** An import is hoisted, so one at the end moves no line and no column. */
function withCommonJsNames(source: string, file: string): string {
  const isDeclared = (name: string): boolean =>
    new RegExp(`\\b(const|let|var|function|import|as)\\b[^=;(\\n]*\\b${name}\\b`).test(source)
  const names = Object.entries(COMMONJS_NAMES).flatMap(([name, use]) =>
    use.test(source) && !isDeclared(name) ? name : [],
  )
  if (names.length === 0) return source
  const definitions = `import { createRequire } from 'node:module'
    export const __filename = ${JSON.stringify(file)}, __dirname = ${JSON.stringify(path.dirname(file))}
    export const require = createRequire(__filename)`
  return `${source}\n;import { ${names.join(', ')} } from "${moduleUrl(definitions)}"`
}

/** The URL of a module with this source. */
export function moduleUrl(source: string): string {
  return `data:text/javascript;base64,${Buffer.from(source).toString('base64')}`
}
