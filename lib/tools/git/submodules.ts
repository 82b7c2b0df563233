import fs from 'node:fs'
import path from 'node:path'
import { checkoutAround, gitIn, itemsOf, succeeds, type Checkout, type Git } from '../../git/index.js'
import { isWithin, realPath, statsOf } from '../../paths.js'
import type { StepHandle } from '../../run/index.js'
import type { Bounds } from '../../sandbox/index.js'

interface Search {
  step: StepHandle
  bounds: Bounds
  isWanted: (top: string) => boolean
}

/** A repository's direct submodules that are checked out. Warns of any that is not safe to read, and skips it. */
export async function submodulesOf(
  git: Git,
  parent: Checkout,
  { step, bounds, isWanted }: Search,
): Promise<Checkout[]> {
  const entries = itemsOf(await git(['ls-files', '--stage', '-z']))
  const names = new Set(entries.flatMap((entry) => /^160000 .*?\t(.*)/s.exec(entry)?.[1] ?? []))
  const folders = [...names]
    .map((name) => path.join(parent.top, name))
    .filter((folder) => isWanted(folder) && realPath(folder) === folder && statsOf(path.join(folder, '.git')))

  const checkouts: Checkout[] = []
  for (const folder of folders) {
    const found = checkoutAround(gitIn({ folder, tainted: bounds.tainted, signal: step.signal }), folder)
    if ((await succeeds(found)) && isGenuine(await found, folder, parent)) {
      checkouts.push(await found)
    } else {
      const message = `The git tools skip the submodule ${folder}: its .git is broken, or leads to another repository.`
      step.warnOnce('submodule_skipped', message, folder)
    }
  }
  return checkouts
}

/** A command can create a `.git` in a submodule that has none, and lead it to any repository on the machine. */
function isGenuine({ top, gitDir, commonDir, isOwn }: Checkout, folder: string, parent: Checkout): boolean {
  if (!isOwn || top !== folder || gitDir !== commonDir) return false
  return isWithin(parent.gitDir, gitDir) || (gitDir === path.join(folder, '.git') && !leadsElsewhere(gitDir))
}

function leadsElsewhere(folder: string): boolean {
  return fs.readdirSync(folder, { withFileTypes: true }).some((entry) => {
    if (entry.isDirectory()) return leadsElsewhere(path.join(folder, entry.name))
    return entry.isSymbolicLink() || entry.name === 'alternates'
  })
}
