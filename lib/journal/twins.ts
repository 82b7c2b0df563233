import fs from 'node:fs'
import path from 'node:path'
import { promisify } from 'node:util'
import { codeOf } from '../errors.js'

const TWIN = /^\.twin-(\w+)-\w+$/
const SEIZED_TWIN = /^\.twin-\w+-seized\d+$/
const NO_HARD_LINKS = new Set(['EPERM', 'ENOSYS', 'ENOTSUP', 'EOPNOTSUPP', 'EMLINK', 'EXDEV'])
/** A sync quicker than this costs less than a trip to the thread pool. A slower one must not block the event loop. */
const QUICK_SYNC_MS = 2

const fdatasync = promisify(fs.fdatasync)

interface Twin {
  file: string
  fd: number
}

/**
 * Appends to a file by atomic rename, in constant time. The file is a hard link to one of two twins. A commit extends
 * the hidden one, renames a link to it over the file, and then lets the other catch up. So only a hidden twin is ever
 * torn, and a reader that holds either twin open sees every line once.
 */
export class Twins {
  private slowDisk = false

  private constructor(
    private readonly file: string,
    private readonly link: string,
    private hidden: Twin,
    private shown: Twin,
  ) {}

  /** Makes both twins with this content. Gives nothing where the file system has no hard links. */
  static create(file: string, owner: string, content: Buffer): Twins | undefined {
    const folder = path.dirname(file)
    const make = (side: string): Twin => {
      const twin = path.join(folder, `.twin-${owner}-${side}`)
      const fd = fs.openSync(twin, 'ax', 0o600)
      fs.writeFileSync(fd, content)
      return { file: twin, fd }
    }
    const twins = new Twins(file, linkOf(folder, owner), make('a'), make('b'))
    try {
      fs.linkSync(twins.hidden.file, twins.link)
      fs.unlinkSync(twins.link)
    } catch (error) {
      twins.close()
      if (NO_HARD_LINKS.has(codeOf(error) ?? '')) return undefined
      throw error
    }
    syncFolder(folder)
    return twins
  }

  async commit(bytes: Buffer): Promise<void> {
    const { hidden, shown } = this
    fs.writeFileSync(hidden.fd, bytes)
    const began = performance.now()
    if (this.slowDisk) await fdatasync(hidden.fd)
    else fs.fdatasyncSync(hidden.fd)
    this.slowDisk = performance.now() - began > QUICK_SYNC_MS

    fs.linkSync(hidden.file, this.link)
    fs.renameSync(this.link, this.file)
    this.hidden = shown
    this.shown = hidden
    fs.writeFileSync(shown.fd, bytes)
  }

  /** Makes the last rename durable, after which the twins are of no more use. */
  close(): void {
    this.abandon()
    syncFolder(path.dirname(this.file))
    for (const { file } of [this.hidden, this.shown]) fs.rmSync(file, { force: true })
  }

  /** Lets go of the twins, and leaves them for the next owner to recover from. */
  abandon(): void {
    for (const { fd } of [this.hidden, this.shown]) fs.closeSync(fd)
  }
}

/** Renames earlier owners' twins away, so that their next commit fails, and gives the new paths. */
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
