import { isUtf8 } from 'node:buffer'
import fs from 'node:fs'
import path from 'node:path'
import { codeOf, StepbookError } from '../errors.js'
import { isHidden, type Bounds } from './bounds.js'
import type { HiddenPath } from './mounts.js'
import { isGitName, isSecret, isSecretName } from './names.js'
import { realPath, statsOf } from '../paths.js'
import { grantAt, isShown } from './policy.js'

/** Installed packages are not scanned: they hold many files, and their `.pem` files are certificates that they need. */
const UNSCANNED = new Set(['node_modules', 'site-packages'])

/** Only root can read these, but a command that root runs is still their owner. */
const SYSTEM_SECRETS = ['shadow', 'shadow-', 'gshadow', 'gshadow-', 'ssh', 'ssl/private'].map((name) => `/etc/${name}`)

interface ProtectedPaths {
  /** Paths to hide. */
  hiddenPaths: HiddenPath[]
  /** Paths to make read-only. */
  readOnlyPaths: string[]
}

/** Scans the folders that a command will see for the paths that currently need protection. */
export async function findProtectedPaths(bounds: Bounds): Promise<ProtectedPaths> {
  const { workspace, read, write, hide, envelope, flow } = bounds
  const found: ProtectedPaths = {
    hiddenPaths: [...hide, ...(envelope ? [envelope] : []), ...SYSTEM_SECRETS.flatMap(ifPresent)].flatMap(
      hiddenPathFor,
    ),
    readOnlyPaths: flow && statsOf(flow) ? [flow] : [],
  }
  found.hiddenPaths.push(...boundSockets().flatMap(ifPresent).flatMap(hiddenPathFor))

  const folders = new Set([workspace, ...read, ...write].filter((root) => statsOf(root)?.isDirectory()))
  for (const folder of folders) {
    if (isHidden(bounds, folder)) continue
    const entries = await entriesOf(folder).catch((error: unknown) => {
      // Hide an unreadable folder: one command could lock it to evade this scan, and the next unlock it.
      if (codeOf(error) !== 'ENOENT') found.hiddenPaths.push({ path: folder, isFolder: true })
      return []
    })
    if (entries.some(({ name }) => name.includes('\uFFFD'))) assertUtf8Paths(Buffer.from(folder))
    for (const entry of entries) {
      const file = path.join(folder, entry.name)
      if (isGitName(entry.name)) found.readOnlyPaths.push(...ifPresent(file))
      else if (entry.isSymbolicLink())
        found.hiddenPaths.push(...(isSecret(bounds, file) ? hiddenLinkTarget(file, bounds) : []))
      else if (isSecret(bounds, file) || entry.isSocket())
        found.hiddenPaths.push({ path: file, isFolder: entry.isDirectory() })
      else if (entry.isDirectory() && !UNSCANNED.has(entry.name)) folders.add(file)
    }
  }
  return found
}

async function entriesOf(folder: string): Promise<fs.Dirent[]> {
  // Nothing can be mounted in a folder that may be listed but not entered.
  fs.accessSync(folder, fs.constants.X_OK)
  return fs.promises.readdir(folder, { withFileTypes: true })
}

/** Arguments are UTF-8, so a path that is not valid UTF-8 cannot be passed to bubblewrap, or protected. */
function assertUtf8Paths(folder: Buffer): void {
  for (const name of fs.readdirSync(folder, 'buffer')) {
    const file = Buffer.concat([folder, Buffer.from('/'), name])
    if (isUtf8(file)) continue
    const text = name.toString()
    if (isSecretName(text) || isGitName(text)) {
      const message = `the sandbox cannot protect ${file.toString()}, since its path is not UTF-8. Rename or remove it.`
      throw new StepbookError('bad_sandbox_path', message)
    }
    if (fs.lstatSync(file).isDirectory() && !UNSCANNED.has(text)) assertUtf8Paths(file)
  }
}

/** A model may have created the link, so its target is hidden only if the model could have emptied that file anyway. */
function hiddenLinkTarget(link: string, bounds: Bounds): HiddenPath[] {
  return ifPresent(link)
    .filter((file) => statsOf(file)?.isFile() && grantAt(bounds, file) === 'write' && !isShown(bounds, file))
    .flatMap(hiddenPathFor)
}

function hiddenPathFor(file: string): HiddenPath[] {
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
