// TypeScript lets a file import names that Node cannot link: those of a CommonJS package or a JSON file, and a type that it
// exports again. Such an import is led to a facade: a module that has all that the real one has, and those names too.
import fs from 'node:fs'
import path from 'node:path'
import { pathToFileURL } from 'node:url'
import { resolveFrom } from '../../installation.js'
import { instanceUrl, lex, moduleUrl, sourceOf } from './source.js'
import { aliasedFile, spellingOf } from './spellings.js'

/** Stands for the exports of a module that could not be read. Any name may be among them. */
const UNKNOWN = '*'

/** The names that a module takes from another, and those of them that it exports again. */
export interface Requested {
  imported: string[]
  reexported: string[]
}

/** By specifier, what a module asks for by name. */
export function requestsIn(source: string): Map<string, Requested> {
  const requests = new Map<string, Requested>()
  const requestOf = (specifier: string): Requested => {
    if (!requests.has(specifier)) requests.set(specifier, { imported: [], reexported: [] })
    return requests.get(specifier) as Requested
  }
  const [imports = [], exports = []] = lex(source) ?? []
  for (const each of imports) {
    if (each.type !== 'static') continue
    const clause = source.slice(each.importStart, each.start).replace(/\/\*[^]*?\*\/|\/\/.*/g, '')
    const names = /\{([^}]*)\}/.exec(clause)?.[1]?.matchAll(/(?:^|,)\s*([\p{ID_Continue}$]+)/gu) ?? []
    // What is read from `import * as all` is asked for too.
    const all = /\*\s*as\s+([\w$]+)/.exec(clause)?.[1]?.replaceAll('$', '\\$')
    const members = all ? source.matchAll(new RegExp(`(?<![\\w$])${all}\\.([A-Za-z_$][\\w$]*)`, 'g')) : []
    for (const [, name = ''] of [...names, ...members]) requestOf(each.specifier).imported.push(name)
  }
  for (const each of exports) {
    if (each.type === 'reexport' && each.importName !== null) requestOf(each.from).reexported.push(each.importName)
  }
  return requests
}

/** The URL of a facade for this module, unless it has all that is asked of it. `format` is Node's, if it knows. */
export function facadeFor(url: string, format: string | null | undefined, requested: Requested): string | undefined {
  if (!url.startsWith('file:') || (format === 'module' && requested.reexported.length === 0)) return undefined
  const exported = exportsOf(url)
  if (!exported) return facade(url, requested.imported, { hasDefault: true })
  if (exported.has(UNKNOWN)) return undefined
  // A name that is only imported is used as a value, so if that is missing, Node should say so.
  const types = requested.reexported.filter((name) => !exported.has(name) && name !== 'default')
  return types.length > 0 ? facade(url, types, { hasDefault: exported.has('default') }) : undefined
}

/** For a JSON file that is imported with no attribute. */
export function jsonFacadeFor(url: string, { imported }: Requested = { imported: [], reexported: [] }): string {
  return facade(url, imported, { hasDefault: true, attributes: ' with { type: "json" }' })
}

function facade(url: string, names: string[], { hasDefault = false, attributes = '' }): string {
  const from = `from ${JSON.stringify(url)}${attributes}`
  const added = [...new Set(names)]
    .filter((name) => name !== 'default')
    .map((name, at) => `const _${at} = all.${name} ?? all.default?.${name}; export { _${at} as ${name} }`)
  return moduleUrl(
    [`import * as all ${from}`, `export * ${from}`, hasDefault ? `export { default } ${from}` : '', ...added].join(
      '\n',
    ),
  )
}

/** The names that a module exports, with those of the files that it exports whole. Returns nothing for CommonJS. */
function exportsOf(url: string, seen = new Set<string>()): Set<string> | undefined {
  const compiled = sourceOf(url)
  const [, exports = [], , hasModuleSyntax] = lex(compiled?.source ?? fs.readFileSync(new URL(url), 'utf8')) ?? []
  if (!hasModuleSyntax && compiled?.format !== 'module') return undefined
  seen.add(url)
  const namesIn = (specifier: string): string[] => {
    const file = fileOf(specifier, url)
    if (file === undefined) return [UNKNOWN]
    const inner = instanceUrl(file, url)
    return seen.has(inner) ? [] : [...(exportsOf(inner, seen) ?? [UNKNOWN])].filter((name) => name !== 'default')
  }
  return new Set(exports.flatMap((each) => (each.type === 'reexport-all' ? namesIn(each.from) : each.name)))
}

function fileOf(specifier: string, parentURL: string): string | undefined {
  const spelling = specifier.startsWith('.') ? spellingOf(specifier, parentURL) : aliasedFile(specifier, parentURL)
  if (spelling !== undefined) return new URL(spelling, parentURL).href
  const file = resolveFrom(parentURL, specifier)
  return file !== undefined && path.isAbsolute(file) ? pathToFileURL(file).href : undefined
}
