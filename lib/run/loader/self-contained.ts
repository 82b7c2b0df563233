// A flow that could never call the module hooks can do without them. It is imported from memory, under its file's name.
import fs from 'node:fs'
import { pathToFileURL } from 'node:url'
import { bundleEntryOf } from './own-code.js'
import { moduleUrl, sourceOf } from './source.js'

/** Those of Node's modules that are in common use and cannot load code. Not `assert`, which reads its caller's file. */
const INERT = /^node:(buffer|child_process|crypto|events|fs|http|os|path|stream|timers|url|util)(\/\w+)?$/

const FILLER = String.raw`(?:[\s;]|(?://|^#!).*[\r\n]|/\*(?:[^*]|\*(?!/))*\*/)*`
/** An import that ends its line, and follows only filler and other imports. So it is not inside a string. */
const LEADING_IMPORT = new RegExp(String.raw`(${FILLER}import[\w\s$,*{}]*)(['"])([\w:/]+)\2(?=;?[ \t]*[\r\n])`, 'gy')
/** All else that could load a module or ask where this one is. A match in a string or a comment only costs time. */
const NEEDS_HOOKS =
  /\b(import|eval|getBuiltinModule|getCallSites|sourceMappingURL)\b|\bfrom\s*['"/]|Function\b|\.constructor\b/

/** A flow's file, and the `data:` URL that stands for it. */
export interface InMemory {
  fileUrl: string
  dataUrl: string
}

/** Prepares a flow that imports only the bundle and inert modules. Returns nothing if there is any doubt of that. */
export function selfContained(file: string): InMemory | undefined {
  const fileUrl = pathToFileURL(fs.realpathSync(file)).href
  const { format, source = '' } = sourceOf(fileUrl) ?? {}
  if (format !== 'module' || NEEDS_HOOKS.test(source.replace(LEADING_IMPORT, ''))) return undefined
  if (![...source.matchAll(LEADING_IMPORT)].every(([, , , name = '']) => urlOf(name))) return undefined

  const linked = source.replace(LEADING_IMPORT, (_, head: string, __, name: string) => `${head}"${urlOf(name)}"`)
  // Stack traces show this name. V8 ignores one that holds a quote.
  const named = `${linked}\n//# sourceURL=${fileUrl.replaceAll("'", '%27')}`
  return { fileUrl, dataUrl: moduleUrl(named) }
}

/** Imports it. An error about a missing export names the module as the flow does. */
export async function importFromMemory({ dataUrl }: InMemory): Promise<unknown> {
  try {
    return await import(dataUrl)
  } catch (error) {
    if (error instanceof SyntaxError)
      error.message = error.message.replace(/(?<=requested module ').+?\.js(?=')/, nameOf)
    throw error
  }
}

function urlOf(name: string): string | undefined {
  return bundleEntryOf(name) ?? (INERT.test(name) ? name : undefined)
}

function nameOf(url: string): string {
  return url.replace(/^.*\/(\w+)\.js$/, 'stepbook/$1').replace('/index', '')
}
