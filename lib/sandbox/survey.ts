import fs from 'node:fs'
import path from 'node:path'
import { codeOf } from '../errors.js'
import { isHidden, type Bounds } from './bounds.js'
import type { Cover } from './mounts.js'
import { isGitName, isSecretName } from './names.js'
import { realPath, statsOf } from './paths.js'

/** Installed packages are many, and their `.pem` files are certificates that they need. */
const UNSEARCHED = new Set(['node_modules', 'site-packages'])

/** These are closed to every user but root, and a command that root runs is still their owner. */
const SYSTEM_SECRETS = ['shadow', 'shadow-', 'gshadow', 'gshadow-', 'ssh', 'ssl/private'].map((name) => `/etc/${name}`)

export interface Survey {
  /** What must be out of sight. */
  covers: Cover[]
  /** What must not be changed. */
  frozen: string[]
}

/** Finds what needs protecting, as things stand now, in the folders that a command will see. */
export async function survey(bounds: Bounds): Promise<Survey> {
  const { workspace, read, write, hide, envelope, flow } = bounds
  const found: Survey = {
    covers: [...hide, ...(envelope ? [envelope] : []), ...SYSTEM_SECRETS.flatMap(ifPresent)].flatMap(coverFor),
    frozen: flow && statsOf(flow) ? [flow] : [],
  }
  found.covers.push(...boundSockets().flatMap(ifPresent).flatMap(coverFor))

  const folders = new Set([workspace, ...read, ...write].filter((root) => statsOf(root)?.isDirectory()))
  for (const folder of folders) {
    if (isHidden(bounds, folder)) continue
    const entries = await fs.promises.readdir(folder, { withFileTypes: true }).catch((error: unknown) => {
      // A command could close a folder to this search, and the next one open it again.
      if (codeOf(error) !== 'ENOENT') found.covers.push({ path: folder, isFolder: true })
      return []
    })
    for (const entry of entries) {
      const file = path.join(folder, entry.name)
      if (isGitName(entry.name)) found.frozen.push(...ifPresent(file))
      else if (entry.isSymbolicLink()) continue
      else if (isSecretName(entry.name) || entry.isSocket())
        found.covers.push({ path: file, isFolder: entry.isDirectory() })
      else if (entry.isDirectory() && !UNSEARCHED.has(entry.name)) folders.add(file)
    }
  }
  return found
}

function coverFor(file: string): Cover[] {
  const stats = statsOf(file)
  return stats ? [{ path: file, isFolder: stats.isDirectory() }] : []
}

function ifPresent(file: string): string[] {
  return fs.existsSync(file) ? [realPath(file)] : []
}

/** A read-only mount does not stop a connection to a socket in it. */
function boundSockets(): string[] {
  const table = fs.existsSync('/proc/net/unix') ? fs.readFileSync('/proc/net/unix', 'utf8') : ''
  return [...new Set(table.match(/(?<=\d )\/.*$/gm))]
}
