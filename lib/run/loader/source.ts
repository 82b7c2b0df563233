import fs from 'node:fs'
import { fileURLToPath } from 'node:url'
import { transform } from '../../inlined/sucrase.js'
import { isUserCode } from './own-code.js'

/**
 * A file's source as an ES module, or nothing if the file is for Node to load. It strips types, keeping each line
 * where it was, and takes `import` for a module whatever package.json says.
 */
export function moduleSource(url: string): string | undefined {
  const file = url.startsWith('file:') ? fileURLToPath(url) : ''
  if (/\.m?ts$/.test(file)) return stripTypes(file)
  if (!file.endsWith('.js') || !isUserCode(url)) return undefined
  const source = fs.readFileSync(file, 'utf8')
  return /^\s*(import|export)[\s{*]/m.test(source) && !/\bmodule\.exports\b/.test(source) ? source : undefined
}

function stripTypes(file: string): string {
  const source = fs.readFileSync(file, 'utf8').replace(/^\uFEFF/, '')
  return transform(source, { transforms: ['typescript'], disableESTransforms: true, filePath: file }).code
}
