// Runs the bundle as one script, since Node 20 lets V8 keep the compiled code of a script and not of a module.
// The build writes this file beside the script, as load.js. See docs/bundle.md.
import { createRequire } from 'node:module'

// Importing these would also load every part of them that is otherwise loaded on first use.
const require = createRequire(import.meta.url)
const { createHash } = require('node:crypto') as typeof import('node:crypto')
const fs = require('node:fs') as typeof import('node:fs')
const { Script } = require('node:vm') as typeof import('node:vm')

/** The script is one function. It is passed what a script lacks, and returns a function that loads each entry. */
type Bundle = (
  require: NodeJS.Require,
  importMeta: ImportMeta,
  importModule: (specifier: string) => Promise<unknown>,
) => Record<string, () => unknown>

const SCRIPT = new URL('script.js', import.meta.url)
/** The cache is code, so it is kept only where anyone who can write it could also write the script. */
const CACHE = new URL('script.cache', import.meta.url)
const CHECKSUM_BYTES = 32
/** V8 does not count the blocks of code that it takes from a cache. */
const usesCache = !process.env.NODE_V8_COVERAGE

const source = fs.readFileSync(SCRIPT)
const script = new Script(source.toString(), { filename: SCRIPT.href, cachedData: usesCache ? readCache() : undefined })

/** By name, a function that evaluates that entry's modules, once, and returns its exports. */
export const entries = (script.runInThisContext() as Bundle)(require, import.meta, (name) => import(name))

/** Unless the cache was of use, replaces it when this process succeeds, with all that has been compiled by then. */
export function refreshCacheAtExit(): void {
  if (usesCache && script.cachedDataRejected !== false) process.once('exit', (code) => code === 0 && writeCache())
}

function readCache(): Buffer | undefined {
  try {
    const content = fs.readFileSync(CACHE)
    const code = content.subarray(CHECKSUM_BYTES)
    return checksumOf(code).equals(content.subarray(0, CHECKSUM_BYTES)) ? code : undefined
  } catch {
    return undefined
  }
}

/** It takes no lock and no rename: what is torn, or mixed with another process's, fails its checksum. */
function writeCache(): void {
  try {
    const fd = fs.openSync(CACHE, 'w', 0o644)
    const code = script.createCachedData()
    fs.writeFileSync(fd, Buffer.concat([checksumOf(code), code]))
  } catch {
    // An install may be read-only. It then starts more slowly.
  }
}

/** V8 would run damaged code, or that of another source of the same length, and Node 20 would keep the old path. */
function checksumOf(code: Buffer): Buffer {
  const origin = JSON.stringify([process.version, process.arch, SCRIPT.href])
  return createHash('sha256').update(origin).update(source).update(code).digest()
}
