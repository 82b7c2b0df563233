import path from 'node:path'
import { StepbookError } from '../../errors.js'
import { isWithin, realPath } from '../../paths.js'
import { grantAt, isGitName, isHidden, isSecretName, type Bounds } from '../../sandbox/index.js'

export type Use = 'read' | 'write'

const OUTSIDE = 'is outside the workspace'

/** Why a model may not use this absolute path so, if it may not. Links are taken as they stand, not followed. */
export function objectionTo(use: Use, file: string, bounds: Bounds): string | undefined {
  if (!isWithin(bounds.workspace, file)) return OUTSIDE
  const names = path.relative(bounds.workspace, file).split(path.sep)
  if (isHidden(bounds, file)) return 'is hidden from you'
  if (names.some(isSecretName)) return 'may hold secrets, and is closed to you'
  if (names.some(isGitName)) return "is git's own, and is closed to you"
  if (use === 'read') return undefined
  if (file === bounds.envelope || file === bounds.flow) return 'governs this run, and cannot be changed'
  return grantAt(bounds, file) === 'write' ? undefined : 'is read-only'
}

/** The real path that a model's path leads to. It is refused unless the model may use both the name and the file. */
export function reach(use: Use, given: string, bounds: Bounds): string {
  return allowed(use, given, realPath(entryAt(use, given, bounds)), bounds)
}

/** As `reach`, but a symbolic link at the end of the path stands for itself. */
export function entryAt(use: Use, given: string, bounds: Bounds): string {
  if (given.includes('\0')) throw new StepbookError('bad_path', 'a path cannot hold a NUL character.')
  // As a shell reads it, this is home. Taken as it stands, it would make a folder that `rm -r ~` seems to remove.
  if (/^~(\/|$)/.test(given)) throw new StepbookError('path_refused', `${given} is outside the workspace.`)
  const named = path.resolve(bounds.workspace, given)
  const entry = named === bounds.workspace ? named : path.join(realPath(path.dirname(named)), path.basename(named))
  return allowed(use, given, entry, bounds)
}

function allowed(use: Use, given: string, file: string, bounds: Bounds): string {
  const objection = objectionTo(use, file, bounds)
  const advice = objection === OUTSIDE ? ' Use a relative path. The root of the project is "."' : ''
  if (objection) throw new StepbookError('path_refused', `${given} ${objection}.${advice}`)
  return file
}
