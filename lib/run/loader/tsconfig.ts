import path from 'node:path'
import { messageOf } from '../../errors.js'
import { createPathsMatcher, getTsconfig, type TsConfigResult } from '../../inlined/get-tsconfig.js'

interface Project {
  options: NonNullable<TsConfigResult['config']['compilerOptions']>
  matchPaths?: ((specifier: string) => string[]) | null
  /** Why its tsconfig.json cannot be read. A flow that needs nothing from that still loads. */
  problem?: string
}

/** By folder. Like the modules that it is read for, a tsconfig.json is read once in a process. */
const projects = new Map<string, Project>()

/** What the nearest tsconfig.json says, with all that it extends. */
export function projectOf(file: string): Project {
  const folder = path.dirname(file)
  const project = projects.get(folder) ?? readProject(folder)
  projects.set(folder, project)
  return project
}

/** Whether `paths` singles out this specifier. A `baseUrl`, or the pattern `*`, would match any. */
export function isNamedAlias(specifier: string, file: string): boolean {
  return Object.keys(projectOf(file).options.paths ?? {}).some((pattern) => {
    const [prefix = '', suffix] = pattern.split('*')
    return suffix === undefined ? specifier === prefix : prefix !== '' && specifier.startsWith(prefix)
  })
}

function readProject(folder: string): Project {
  try {
    const tsconfig = getTsconfig(folder)
    return { options: tsconfig?.config.compilerOptions ?? {}, matchPaths: tsconfig && createPathsMatcher(tsconfig) }
  } catch (error) {
    return { options: {}, problem: `tsconfig.json cannot be read: ${messageOf(error)}` }
  }
}
