// Module hooks that let a flow live in any folder. They are synchronous, so they suit both of Node's hook interfaces.
import { bundleEntryOf, isUserCode } from './own-code.js'
import type { InMemory } from './self-contained.js'
import { moduleSource } from './source.js'
import { spellingOf } from './spellings.js'

/** The query by which `importFlow` asks for a flow to be evaluated anew. */
const CACHE_KEY = /\?stepbook-cache-key=\w+$/

interface Loaded {
  format: 'module'
  source: string
  shortCircuit: true
}

interface Importer {
  parentURL?: string
}

type Resolution = { url: string } | Promise<{ url: string }>
type NextResolve = (specifier: string, context: Importer) => Resolution

let inMemory: InMemory | undefined

/** Takes the flow that was imported before there were hooks, so that its file is not evaluated a second time. */
export function initialize(flow: InMemory | undefined): void {
  inMemory = flow
}

/** Finds a module. The user's files take the cache key of their importer. */
export function resolve(specifier: string, context: Importer, next: NextResolve): Resolution {
  const query = CACHE_KEY.exec(context.parentURL ?? '')?.[0] ?? ''
  const toInstance = (file: { url: string }): { url: string } => {
    const url = isUserCode(file.url) && !/[?#]/.test(file.url) ? file.url + query : file.url
    return url === inMemory?.fileUrl ? { url: inMemory.dataUrl } : { ...file, url }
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
  if (!specifier.startsWith('.') || !parentURL || !isUserCode(parentURL)) return next(specifier, context)
  return next(spellingOf(specifier, parentURL) ?? specifier, context)
}

/** Loads TypeScript, and the user's JavaScript that is written as a module. */
export function load<Context, Result>(
  url: string,
  context: Context,
  next: (url: string, context: Context) => Result,
): Loaded | Result {
  const source = moduleSource(url)
  return source === undefined ? next(url, context) : { format: 'module', source, shortCircuit: true }
}
