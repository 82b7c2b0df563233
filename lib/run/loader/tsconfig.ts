import path from 'node:path'
import { createPathsMatcher, getTsconfig, type TsConfigResult } from '../../inlined/get-tsconfig.js'

/** By folder. Like the modules that it is read for, a tsconfig.json is read once in a process. */
const nearest = new Map<string, TsConfigResult | null>()

/** The compiler options for a file: those of the nearest tsconfig.json, with all that it extends. */
export function compilerOptionsFor(file: string): NonNullable<TsConfigResult['config']['compilerOptions']> {
  return tsconfigFor(file)?.config.compilerOptions ?? {}
}

/** The paths that a specifier may stand for in this file, by `paths` and `baseUrl`. */
export function aliasedPaths(specifier: string, file: string): string[] {
  const tsconfig = tsconfigFor(file)
  return (tsconfig && createPathsMatcher(tsconfig)?.(specifier)) ?? []
}

function tsconfigFor(file: string): TsConfigResult | null {
  const folder = path.dirname(file)
  if (!nearest.has(folder)) nearest.set(folder, getTsconfig(folder))
  return nearest.get(folder) ?? null
}
