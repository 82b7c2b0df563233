import type * as External from './external/index.js'

let loaded: Promise<typeof External> | undefined

/** Loads the code for other SDKs' requests. A run that has none does not wait for it, nor for the HTTP client. */
export function loadExternal(): Promise<typeof External> {
  return (loaded ??= import('./external/index.js'))
}
