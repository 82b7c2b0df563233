import path from 'node:path'
import { fileURLToPath } from 'node:url'
import { StepbookError } from '../../errors.js'
import { isWithin, realPath } from '../../paths.js'
import { BUNDLE_URL } from '../../run/index.js'
import { grantAt, isGitName, isHidden, isSecret, type Bounds } from '../../sandbox/index.js'

export type Access = 'read' | 'write'

const BUNDLE = path.resolve(fileURLToPath(BUNDLE_URL))
const OUTSIDE = 'is outside the workspace'

/** Why a model may not read or write this absolute path, or undefined if it may. Symbolic links are not followed. */
export function accessDenialFor(use: Access, file: string, bounds: Bounds): string | undefined {
  if (!isWithin(bounds.workspace, file)) return OUTSIDE
  const names = path.relative(bounds.workspace, file).split(path.sep)
  if (isHidden(bounds, file)) return 'is hidden from you'
  const paths = names.map((_name, index) => path.join(bounds.workspace, ...names.slice(0, index + 1)))
  if (file !== bounds.workspace && paths.some((each) => isSecret(bounds, each))) {
    return 'may hold secrets, and is closed to you unless the user lists it under "show" in the sandbox'
  }
  if (names.some(isGitName)) return "is git's own, and is closed to you"
  if (use === 'read') return undefined
  if (file === bounds.envelope || file === bounds.flow || isWithin(BUNDLE, file))
    return 'governs this run, and cannot be changed'
  return grantAt(bounds, file) === 'write' ? undefined : 'is read-only'
}

/** Resolves a model's path to a real path. Throws unless the model may access both the name and its target. */
export function resolveAllowed(use: Access, given: string, bounds: Bounds): string {
  return allowed(use, given, realPath(resolveAllowedEntry(use, given, bounds)), bounds)
}

/** Like `resolveAllowed`, but does not follow a symbolic link at the end of the path. */
export function resolveAllowedEntry(use: Access, given: string, bounds: Bounds): string {
  if (given.includes('\0')) throw new StepbookError('bad_path', 'a path cannot hold a NUL character.')
  // A shell reads `~` as the home folder. Taken literally, it would create a folder that invites `rm -r ~`.
  if (/^~(\/|$)/.test(given)) throw new StepbookError('path_refused', `${given} is outside the workspace.`)
  const named = path.resolve(bounds.workspace, given)
  const entry = named === bounds.workspace ? named : path.join(realPath(path.dirname(named)), path.basename(named))
  return allowed(use, given, entry, bounds)
}

function allowed(use: Access, given: string, file: string, bounds: Bounds): string {
  const denial = accessDenialFor(use, file, bounds)
  const advice = denial === OUTSIDE ? ' Use a relative path. The root of the project is "."' : ''
  if (denial) throw new StepbookError('path_refused', `${given} ${denial}.${advice}`)
  return file
}
