// Module hooks that let a flow live in any folder. They are synchronous, so they suit both of Node's hook interfaces.
import { fileURLToPath, pathToFileURL } from 'node:url'
import { codeOf } from '../../errors.js'
import { resolveFrom } from '../../installation.js'
import { facadeFor, jsonFacadeFor, requestsIn, type Requested } from './facades.js'
import { bundleEntryOf, isUserCode } from './own-code.js'
import type { InMemory } from './self-contained.js'
import { instanceUrl, sourceOf, type Source } from './source.js'
import { aliasedFile, spellingOf } from './spellings.js'
import { isNamedAlias, projectOf } from './tsconfig.js'

const NOT_FOUND =
  /^ERR_(MODULE_NOT_FOUND|UNSUPPORTED_DIR_IMPORT|PACKAGE_(PATH_NOT_EXPORTED|IMPORT_NOT_DEFINED)|INVALID_MODULE_SPECIFIER)$/

interface Importer {
  parentURL?: string
  conditions: Iterable<string>
  importAttributes?: { type?: string }
}

interface Found {
  url: string
  format?: string | null
}

type Resolution = Found | Promise<Found>
type NextResolve = (specifier: string, context: Importer) => Resolution

let inMemory: InMemory | undefined
/** By the URL of each module that `load` has loaded. */
const requests = new Map<string, Map<string, Requested>>()

/** Takes the flow that was imported before there were hooks, so that its file is not evaluated a second time. */
export function initialize(flow: InMemory | undefined): void {
  inMemory = flow
}

/** Finds a module, or a facade for it. */
export function resolve(specifier: string, context: Importer, next: NextResolve): Resolution {
  const { parentURL = '', conditions, importAttributes } = context
  const isImport = [...conditions].includes('import')
  const requested = isImport ? requests.get(parentURL) : undefined
  const toInstance = (file: Found): Found => {
    const url = instanceUrl(file.url, parentURL)
    if (url === inMemory?.fileUrl) return { url: inMemory.dataUrl }
    const names = requested?.get(specifier)
    const isJson = file.url.endsWith('.json')
    const needsAttribute =
      isJson && isImport && (requested || isUserCode(parentURL)) && importAttributes?.type === undefined
    const facade = needsAttribute ? jsonFacadeFor(url, names) : names && !isJson && facadeFor(url, file.format, names)
    return facade ? { url: facade } : { ...file, url }
  }
  const found = find(specifier, context, next)
  return 'url' in found ? toInstance(found) : found.then(toInstance)
}

/** Maps `stepbook` to the running copy, and finds TypeScript files however their imports spell them. */
function find(specifier: string, context: Importer, next: NextResolve): Resolution {
  // A second copy would have an AsyncLocalStorage of its own, and so would not find the run.
  if (/^stepbook(\/|$)/.test(specifier)) {
    return next(bundleEntryOf(specifier) ?? specifier, { ...context, parentURL: import.meta.url })
  }

  const { parentURL } = context
  // A package may ship its TypeScript source.
  if (!parentURL || !(isUserCode(parentURL) || /^file:.*\.m?tsx?$/.test(parentURL))) return next(specifier, context)
  if (specifier.startsWith('.')) return next(spellingOf(specifier, parentURL) ?? specifier, context)
  // As for the compiler, an alias comes before a package of the same name, which may be an older build.
  const parent = fileURLToPath(parentURL)
  const aliased = isNamedAlias(specifier, parent) ? aliasedFile(specifier, parentURL) : undefined
  if (aliased !== undefined && isUserCode(aliased)) return next(aliased, context)
  const findOtherwise = (error: unknown): Resolution => {
    const url = NOT_FOUND.test(codeOf(error) ?? '') ? unlikeNode(specifier, parentURL, error) : undefined
    if (url !== undefined) return next(url, context)
    const { problem } = projectOf(parent)
    if (problem !== undefined && error instanceof Error) error.message += `. No alias applies, since ${problem}`
    throw error
  }
  try {
    const found = next(specifier, context)
    return 'url' in found ? found : found.catch(findOtherwise)
  } catch (error) {
    return findOtherwise(error)
  }
}

/** What a compiler would find where Node has not: an alias, the source of a compiled file, or what `require` finds. */
function unlikeNode(specifier: string, parentURL: string, error: unknown): string | undefined {
  const { url: missing } = error as { url?: string }
  const found = aliasedFile(specifier, parentURL) ?? (missing && spellingOf(missing, parentURL))
  if (found) return found
  const required = resolveFrom(parentURL, specifier)
  return required && pathToFileURL(required).href
}

/** Loads TypeScript, and the user's JavaScript that is written as a module. */
export function load<Context, Result>(
  url: string,
  context: Context,
  next: (url: string, context: Context) => Result,
): (Source & { shortCircuit: true }) | Result {
  const found = sourceOf(url)
  if (!found) return next(url, context)
  if (found.format === 'module') requests.set(url, requestsIn(found.source))
  return { ...found, shortCircuit: true }
}
