import path from 'node:path'
import { listOf } from '../formats/phrases.js'
import { trackedAmong } from '../git/index.js'
import { isWithin } from '../paths.js'
import type { StepHandle } from '../run/index.js'
import { askGit } from './ask-git.js'
import { isHidden, type Bounds } from './bounds.js'
import type { HiddenPath } from './mounts.js'
import { isSecret } from './names.js'

/**
 * Warns of the paths that git tracks and the sandbox empties for their names, since a project is likely to need them.
 * Returns them relative to the workspace.
 */
export async function reportEmptiedFiles(
  step: StepHandle,
  bounds: Bounds,
  hiddenPaths: readonly HiddenPath[],
): Promise<string[]> {
  const { workspace } = bounds
  const secrets = hiddenPaths
    .map((hidden) => hidden.path)
    .filter((file) => isWithin(workspace, file) && isSecret(bounds, file) && !isHidden(bounds, file))
    .map((file) => path.relative(workspace, file))
  if (secrets.length === 0) return []
  const names = (await askGit(step, bounds, (git) => trackedAmong(git, secrets))) ?? []
  if (names.length === 0) return []
  const message =
    'These committed files have secret-like names, so they are empty in the sandbox, and git there takes them for ' +
    `changed: ${listOf(names, 10)}. List each under "show" in the envelope's sandbox, or under "hide" if it is secret.`
  step.warnOnce('sandbox_hides_committed', message, names.join('\0'))
  return names
}
