import fs from 'node:fs'
import path from 'node:path'
import { codeOf } from '../errors.js'

/** Where a path really leads, if that exists and is inside this folder. */
export function realPathInside(folder: string, file: string): string | undefined {
  try {
    const real = fs.realpathSync.native(file)
    return real.startsWith(path.join(fs.realpathSync.native(folder), path.sep)) ? real : undefined
  } catch (error) {
    if (['ENOENT', 'ENOTDIR', 'ELOOP', 'ENAMETOOLONG'].includes(codeOf(error) ?? '')) return undefined
    throw error
  }
}
