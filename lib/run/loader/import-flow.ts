import module from 'node:module'
import { pathToFileURL } from 'node:url'
import { IS_EMBEDDED, resolveFrom } from '../../installation.js'
import { IS_BUNDLE } from './own-code.js'
import type { InMemory } from './self-contained.js'

/** Node 22.15 and later can run hooks on this thread. Before that they need their own, which is slow to start. */
const { registerHooks } = module as { registerHooks?: (hooks: object) => void }

// Modules and hooks belong to the process and cannot be removed, so these do too.
let isFirstFlow = true
let inMemory: InMemory | undefined
let hooksInstalled: Promise<void> | undefined

/** Imports a flow's file. Each `cacheKey` gets its own instance of it, and of the user's files that it imports. */
export async function importFlow(file: string, cacheKey: string | undefined): Promise<unknown> {
  if (IS_EMBEDDED)
    throw new Error('this program has Stepbook in its own bundle. Import the flow, and pass that in place of its path')
  // A program that embeds Stepbook may have imported the file itself, and so may an earlier flow.
  const mayDoWithoutHooks = isFirstFlow && IS_BUNDLE && !registerHooks && cacheKey === undefined
  isFirstFlow = false
  if (mayDoWithoutHooks) {
    const { selfContained, importFromMemory } = await import('./self-contained.js')
    inMemory = selfContained(file)
    if (inMemory) return importFromMemory(inMemory)
  }
  // What esbuild compiles has its lines in other places.
  if (resolveFrom(file, 'esbuild')) process.setSourceMapsEnabled(true)
  await (hooksInstalled ??= installHooks())
  return import(pathToFileURL(file).href + (cacheKey === undefined ? '' : `?stepbook-cache-key=${cacheKey}`))
}

async function installHooks(): Promise<void> {
  if (registerHooks) registerHooks({ ...(await import('./module-hooks.js')) })
  else module.register('./module-hooks.js', import.meta.url, { data: inMemory })
}
