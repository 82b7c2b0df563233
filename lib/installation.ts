// How this copy of Stepbook has been loaded. An application may have bundled it into a file of its own, where none of the
// package's other files exist. Each public entry imports this first.
import { createRequire } from 'node:module'
import path from 'node:path'
import { fileURLToPath, pathToFileURL } from 'node:url'

/** The file that holds this code. In a CommonJS bundle, `import.meta` is empty. */
export const OWN_URL = (import.meta.url as string | undefined) ?? pathToFileURL(__filename).href

/** Whether that file is an application's bundle. */
export const IS_EMBEDDED = !/\/dist\/(installation|bundle\/load)\.js($|\?)/.test(OWN_URL)

// In a bundle that is an ES module, esbuild leaves it to the application to define what our CommonJS dependencies use.
if (IS_EMBEDDED && import.meta.url) {
  const file = fileURLToPath(OWN_URL)
  const names = { require: createRequire(file), __filename: file, __dirname: path.dirname(file) }
  for (const [name, value] of Object.entries(names)) if (!(name in globalThis)) Reflect.set(globalThis, name, value)
}

/** The path of a package that a file's project has installed, or nothing if it has not. */
export function resolveFrom(file: string, specifier: string): string | undefined {
  try {
    return createRequire(file).resolve(specifier)
  } catch {
    return undefined
  }
}
