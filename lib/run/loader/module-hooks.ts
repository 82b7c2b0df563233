// Module hooks that let a flow live in any folder. They are synchronous, so they suit both of Node's hook interfaces.
import fs from 'node:fs'
import { fileURLToPath } from 'node:url'
import { transform } from '../../inlined/sucrase.js'
import { spellingOf } from './spellings.js'

const OWN_CODE = import.meta.url.replace(/(bundle|run\/loader)\/[^/]+$/, '')
const OWN_CONDITIONS = import.meta.url.startsWith(`${OWN_CODE}bundle/`) ? ['stepbook-bundle'] : []

/** The query by which `loadFlow` asks for a flow to be evaluated anew. */
const EDITION = /\?stepbook-edition=\w+$/

interface Loaded {
  format: 'module'
  source: string
  shortCircuit: true
}

interface Importer {
  parentURL?: string
  conditions: string[]
}

type Resolution = { url: string } | Promise<{ url: string }>
type NextResolve = (specifier: string, context: Importer) => Resolution

/** Finds a module. The user's files that an edition of a flow imports are of that edition too. */
export function resolve(specifier: string, context: Importer, next: NextResolve): Resolution {
  const found = find(specifier, context, next)
  const edition = EDITION.exec(context.parentURL ?? '')?.[0]
  if (edition === undefined) return found
  const ofEdition = (file: { url: string }): { url: string } =>
    isUserCode(file.url) && !/[?#]/.test(file.url) ? { ...file, url: file.url + edition } : file
  return 'url' in found ? ofEdition(found) : found.then(ofEdition)
}

/** Maps `stepbook` to the running copy, and finds TypeScript files however their imports spell them. */
function find(specifier: string, context: Importer, next: NextResolve): Resolution {
  // A second copy would have an AsyncLocalStorage of its own, and so would not find the run.
  if (/^stepbook(\/|$)/.test(specifier)) {
    return next(specifier, {
      ...context,
      parentURL: import.meta.url,
      conditions: [...OWN_CONDITIONS, ...context.conditions],
    })
  }

  const { parentURL } = context
  if (!specifier.startsWith('.') || !parentURL || !isUserCode(parentURL)) return next(specifier, context)
  return next(spellingOf(specifier, parentURL) ?? specifier, context)
}

/** Strips types, keeping each line where it was, and takes `import` for a module whatever package.json says. */
export function load<Context, Result>(
  url: string,
  context: Context,
  next: (url: string, context: Context) => Result,
): Loaded | Result {
  const file = url.startsWith('file:') ? fileURLToPath(url) : ''
  if (/\.m?ts$/.test(file)) return asModule(stripTypes(file))
  if (file.endsWith('.js') && isUserCode(url)) {
    const source = fs.readFileSync(file, 'utf8')
    if (/^\s*(import|export)[\s{*]/m.test(source) && !/\bmodule\.exports\b/.test(source)) return asModule(source)
  }
  return next(url, context)
}

function stripTypes(file: string): string {
  const source = fs.readFileSync(file, 'utf8').replace(/^\uFEFF/, '')
  return transform(source, { transforms: ['typescript'], disableESTransforms: true, filePath: file }).code
}

function asModule(source: string): Loaded {
  return { format: 'module', source, shortCircuit: true }
}

function isUserCode(url: string): boolean {
  return url.startsWith('file:') && !url.includes('/node_modules/') && !url.startsWith(OWN_CODE)
}
