import fs from 'node:fs'
import path from 'node:path'
import { promisify } from 'node:util'
import { codeOf } from '../errors.js'

const TWIN = /^\.twin-(\w+)-\w+$/
const SEIZED_TWIN = /^\.twin-\w+-seized\d+$/
const NO_HARD_LINKS = new Set(['EPERM', 'ENOSYS', 'ENOTSUP', 'EOPNOTSUPP', 'EMLINK', 'EXDEV'])
/** A sync quicker than this costs less than a trip to the thread pool. A slower one must not block the event loop. */
const QUICK_SYNC_MS = 2
const COPIED_BYTES = 1024 * 1024

const fdatasync = promisify(fs.fdatasync)
const read = promisify(fs.read)
const writeFile = promisify(fs.writeFile)

/** Whoever has the sole right to write. */
export interface Owner {
  token: string
  /** Throws if that right has been lost. */
  assertHeld(): void
}

interface Twin {
  file: string
  fd: number
}

/**
 * Appends to a file by atomic rename, in constant time. It keeps two copies, the twins: the file is a hard link to the
 * "shown" one, and the other is "hidden". A commit appends to the hidden twin, renames a link to it over the file, and
 * then appends the same bytes to the other. So only a hidden twin is ever torn, and a reader that holds either twin
 * open sees every line once.
 *
 * A twin's name includes its owner. Once a new owner has renamed (seized) it, the old owner's commits fail.
 */
export class Twins {
  private slowDisk = false
  /** The size of each twin between commits. */
  private length = 0
  /** The mtime of the shown twin after our last write. Any other mtime means that another program wrote to it. */
  private shownAt?: number
  /** Whether the hidden twin has a whole commit that the file does not. */
  private isAhead = false
  private restores = 0
  /** The temporary name of the link that a commit renames. */
  private readonly link: string

  private constructor(
    private readonly file: string,
    private readonly owner: Owner,
    private hidden: Twin,
    private shown: Twin,
    private readonly onRestore: () => void,
  ) {
    this.link = linkOf(path.dirname(file), owner.token)
  }

  /**
   * Creates two empty twins, or returns undefined if the file system has no hard links. `onRestore` is called when
   * another program has written to one twin, as an editor does when it saves, and it was restored from the other.
   */
  static create(file: string, owner: Owner, onRestore: () => void): Twins | undefined {
    const made: Twin[] = []
    const make = (side: string): Twin => {
      const twin = newTwin(file, owner, side)
      made.push(twin)
      return twin
    }
    try {
      const twins = new Twins(file, owner, make('a'), make('b'), onRestore)
      fs.linkSync(twins.hidden.file, twins.link)
      fs.unlinkSync(twins.link)
      return twins
    } catch (error) {
      made.forEach(remove)
      if (made.length === 2 && NO_HARD_LINKS.has(codeOf(error) ?? '')) return undefined
      throw error
    }
  }

  /** Copies the file's first `length` bytes into both twins. The old file is replaced first, so at most two exist. */
  async adopt(length: number): Promise<void> {
    if (length === 0) return
    this.length = length
    const old = await fs.promises.open(this.file)
    await copy(old.fd, this.hidden.fd, length).finally(() => old.close())
    await fdatasync(this.hidden.fd)
    this.swap()
    await copy(this.shown.fd, this.hidden.fd, length)
  }

  async commit(bytes: Buffer): Promise<void> {
    if (fs.fstatSync(this.hidden.fd).size !== this.length) await this.restoreHidden(this.isShownIntact())
    fs.writeFileSync(this.hidden.fd, bytes)
    const began = performance.now()
    if (this.slowDisk) await fdatasync(this.hidden.fd)
    else fs.fdatasyncSync(this.hidden.fd)
    this.slowDisk = performance.now() - began > QUICK_SYNC_MS

    const canCatchUp = this.isShownIntact()
    this.isAhead = true
    this.swap()
    this.length += bytes.length
    if (canCatchUp) fs.writeFileSync(this.hidden.fd, bytes)
    else await this.restoreHidden(this.isShownIntact())
  }

  /** Makes the last rename durable, and removes the twins. One that is ahead of the file stays for the next owner. */
  close(): void {
    try {
      syncFolder(path.dirname(this.file))
      const spare = this.isAhead ? [this.shown] : [this.shown, this.hidden]
      for (const { file } of spare) fs.rmSync(file, { force: true })
    } finally {
      for (const { fd } of [this.hidden, this.shown]) fs.closeSync(fd)
    }
  }

  private swap(): void {
    const isFirst = this.shownAt === undefined
    fs.linkSync(this.hidden.file, this.link)
    fs.renameSync(this.link, this.file)
    ;[this.hidden, this.shown, this.isAhead] = [this.shown, this.hidden, false]
    this.shownAt = fs.fstatSync(this.shown.fd).mtimeMs
    // A later rename may be lost to a power cut, since the next owner finds the twins by these names.
    if (isFirst) syncFolder(path.dirname(this.file))
  }

  private isShownIntact(): boolean {
    const { size, mtimeMs } = fs.fstatSync(this.shown.fd)
    return size === this.length && mtimeMs === (this.shownAt ?? mtimeMs)
  }

  /** Makes a new file, since the other program may not have finished with the old one. */
  private async restoreHidden(isShownIntact: boolean): Promise<void> {
    if (!isShownIntact) throw new Error('another program has overwritten both of its copies')
    const damaged = this.hidden
    this.hidden = newTwin(this.file, this.owner, `restored${++this.restores}`)
    remove(damaged)
    syncFolder(path.dirname(this.file))
    await copy(this.shown.fd, this.hidden.fd, this.length)
    this.onRestore()
  }
}

/** The lock is checked once the twin exists, so a new owner has either been noticed or will seize this twin too. */
function newTwin(journal: string, owner: Owner, side: string): Twin {
  const file = path.join(path.dirname(journal), `.twin-${owner.token}-${side}`)
  const twin = { file, fd: fs.openSync(file, 'ax+', 0o600) }
  try {
    owner.assertHeld()
    return twin
  } catch (error) {
    remove(twin)
    throw error
  }
}

/** Appends the first `length` bytes of one open file to another. */
async function copy(from: number, to: number, length: number): Promise<void> {
  const buffer = Buffer.allocUnsafe(Math.min(length, COPIED_BYTES))
  for (let position = 0; position < length;) {
    const { bytesRead } = await read(from, buffer, 0, Math.min(buffer.length, length - position), position)
    if (bytesRead === 0) throw new Error('another program has truncated it')
    await writeFile(to, buffer.subarray(0, bytesRead))
    position += bytesRead
  }
}

function remove({ file, fd }: Twin): void {
  fs.closeSync(fd)
  fs.rmSync(file, { force: true })
}

/** Renames earlier owners' twins away, so that their next commit fails, and returns the new paths. */
export function seizeTwins(folder: string, owner: string): string[] {
  return fs.readdirSync(folder).flatMap((name, index) => {
    const earlierOwner = TWIN.exec(name)?.[1]
    if (earlierOwner === undefined) return []
    const seized = path.join(folder, `.twin-${owner}-seized${index}`)
    fs.renameSync(path.join(folder, name), seized)
    fs.rmSync(linkOf(folder, earlierOwner), { force: true })
    return [seized]
  })
}

/** Whether a journal is still a link to a dead process's twin, which a resume has taken over and not yet replaced. */
export function isSeized(journal: string): boolean {
  const folder = path.dirname(journal)
  const inodeOf = (file: string): bigint | undefined => fs.statSync(file, { bigint: true, throwIfNoEntry: false })?.ino
  const seized = fs.readdirSync(folder).filter((name) => SEIZED_TWIN.test(name))
  return seized.some((name) => inodeOf(path.join(folder, name)) === inodeOf(journal))
}

/** Makes the creations and renames in a folder durable, where the file system can. */
export function syncFolder(folder: string): void {
  const fd = fs.openSync(folder, 'r')
  try {
    fs.fsyncSync(fd)
  } catch (error) {
    if (codeOf(error) !== 'EINVAL' && codeOf(error) !== 'ENOTSUP') throw error
  } finally {
    fs.closeSync(fd)
  }
}

function linkOf(folder: string, owner: string): string {
  return path.join(folder, `.link-${owner}`)
}
