import fs from 'node:fs'
import path from 'node:path'
import { listOf } from '../../formats/phrases.js'
import { itemsOf } from '../../git/index.js'
import type { Repository } from './repository.js'

/**
 * Says what a checkout has that its commits do not carry, in a line for each kind. `isAccountedFor` is asked about
 * paths from the top of the repository, and passes over those that travel by other means or need not travel.
 */
export async function leftBehind(
  { top, git }: Repository,
  isAccountedFor: (name: string) => boolean,
): Promise<string[]> {
  const list = async (...flags: string[]): Promise<string[]> => itemsOf(await git(['ls-files', '-z', ...flags]))
  const ignored = await list('--others', '--exclude-standard', '--ignored', '--directory', '--no-empty-directory')
  const nested = (await list('--others', '--exclude-standard')).filter((name) => name.endsWith('/'))
  const submodules = (await list('--stage')).flatMap((entry) => /^160000 .*?\t(.*)/s.exec(entry)?.[1] ?? [])

  const isMissed = (entry: string): boolean => {
    const name = entry.replace(/\/$/, '')
    if (name.split('/').includes('.stepbook') || isAccountedFor(name)) return false
    // A folder has travelled if all that is in it has.
    return (
      name === entry ||
      fs
        .readdirSync(path.join(top, name), { withFileTypes: true })
        .some((each) => isMissed(`${entry}${each.name}${each.isDirectory() ? '/' : ''}`))
    )
  }
  const kinds = {
    'Ignored paths do not travel, or not whole': ignored.filter(isMissed),
    'Submodules and nested repositories do not travel': [...submodules, ...nested.filter(isMissed)],
    'LFS files travel only as pointers': await list('--', ':(attr:filter=lfs)'),
  }
  return Object.entries(kinds).flatMap(([what, names]) => (names.length > 0 ? `${what}: ${listOf(names, 10)}` : []))
}
