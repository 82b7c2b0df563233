import { isUtf8 } from 'node:buffer'
import fs from 'node:fs'
import path from 'node:path'
import { codeOf, StepbookError } from '../errors.js'
import { isHidden, type Bounds } from './bounds.js'
import type { Cover } from './mounts.js'
import { isGitName, isSecretName } from './names.js'
import { realPath, statsOf } from '../paths.js'
import { grantAt } from './policy.js'

/** Installed packages are many, and their `.pem` files are certificates that they need. */
const UNSEARCHED = new Set(['node_modules', 'site-packages'])

/** These are closed to every user but root, and a command that root runs is still their owner. */
const SYSTEM_SECRETS = ['shadow', 'shadow-', 'gshadow', 'gshadow-', 'ssh', 'ssl/private'].map((name) => `/etc/${name}`)

interface Survey {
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
    const entries = await entriesOf(folder).catch((error: unknown) => {
      // A command could close a folder to this search, and the next one open it again.
      if (codeOf(error) !== 'ENOENT') found.covers.push({ path: folder, isFolder: true })
      return []
    })
    if (entries.some(({ name }) => name.includes('\uFFFD'))) assertNameable(Buffer.from(folder))
    for (const entry of entries) {
      const file = path.join(folder, entry.name)
      if (isGitName(entry.name)) found.frozen.push(...ifPresent(file))
      else if (entry.isSymbolicLink()) found.covers.push(...(isSecretName(entry.name) ? coverBehind(file, bounds) : []))
      else if (isSecretName(entry.name) || entry.isSocket())
        found.covers.push({ path: file, isFolder: entry.isDirectory() })
      else if (entry.isDirectory() && !UNSEARCHED.has(entry.name)) folders.add(file)
    }
  }
  return found
}

async function entriesOf(folder: string): Promise<fs.Dirent[]> {
  // Nothing can be mounted in a folder that may be listed but not entered.
  fs.accessSync(folder, fs.constants.X_OK)
  return fs.promises.readdir(folder, { withFileTypes: true })
}

/** Arguments are UTF-8, so bubblewrap cannot be told of a path that is not. What lies at one cannot be protected. */
function assertNameable(folder: Buffer): void {
  for (const name of fs.readdirSync(folder, 'buffer')) {
    const file = Buffer.concat([folder, Buffer.from('/'), name])
    if (isUtf8(file)) continue
    const text = name.toString()
    if (isSecretName(text) || isGitName(text)) {
      const message = `the sandbox cannot protect ${file.toString()}, since its path is not UTF-8. Rename or remove it.`
      throw new StepbookError('bad_sandbox_path', message)
    }
    if (fs.lstatSync(file).isDirectory() && !UNSEARCHED.has(text)) assertNameable(file)
  }
}

/** A model may have made the link, so it hides only a file that the model could as well have emptied. */
function coverBehind(link: string, bounds: Bounds): Cover[] {
  return ifPresent(link)
    .filter((file) => statsOf(file)?.isFile() && grantAt(bounds, file) === 'write')
    .flatMap(coverFor)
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
