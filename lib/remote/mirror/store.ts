// A mirror is `manifest.json`, which is both the lease and the list of files, and the chunks that it names. Chunks never
// change, and the manifest changes only by conditional writes, so at any moment the mirror is one whole copy.
import { randomUUID } from 'node:crypto'
import { codeOf, StepbookError } from '../../errors.js'
import type { Json } from '../../formats/json.js'
import { fileEntrySchema, type FileEntry } from '../payload/index.js'
import { Bucket, type Stored } from './bucket.js'
import { mapConcurrently } from './concurrency.js'
import { downloadFiles, type OnProgress } from './download.js'
import type { MirrorAccess } from './location.js'
import { parseManifest, type Manifest } from './manifest.js'
import { probeConditionalWrites } from './probe.js'
import { Upload } from './upload.js'

/** What a mirror holds. Until something is published, it has an owner but no files and no note. */
interface Mirrored {
  owner: string
  note: Json | undefined
  files: FileEntry[]
  /** When the files were published. Taking the lease leaves this as it is. */
  at: string
}

type Current = Stored & { manifest: Manifest }

const MANIFEST = 'manifest.json'
/** How often to start over when the manifest changes in the middle of something. */
const MAX_ATTEMPTS = 8

/** The copy of one run's folder in an S3 bucket, and the lease that says who may change it. */
export class MirrorStore {
  readonly #bucket: Bucket
  #lastRead: Current | undefined
  #upload: Upload | undefined

  constructor(access: MirrorAccess, runKey: string, signal?: AbortSignal) {
    this.#bucket = new Bucket(access, runKey, signal)
  }

  async read(): Promise<Mirrored | undefined> {
    const current = await this.#current()
    return current && summaryOf(current.manifest)
  }

  /** Takes the lease from its current holder. Throws `lease_lost` if a third process takes it first. */
  async take(owner: string): Promise<void> {
    await probeConditionalWrites(this.#bucket)
    let current = await this.#current()
    const holder = current?.manifest.owner
    for (let attempts = 0; current?.manifest.owner !== owner; attempts++) {
      if (current && current.manifest.owner !== holder) throw this.#lostTo(current.manifest)
      if (attempts === MAX_ATTEMPTS) throw this.#contended()
      const kept = current?.manifest ?? { v: 1, at: new Date().toISOString(), files: [] }
      if (await this.#replace(current, { ...kept, owner, revision: randomUUID() })) return
      current = await this.#current()
    }
  }

  /** Throws `lease_lost` if another owner holds the lease. */
  async check(owner: string): Promise<void> {
    await this.#heldBy(owner)
  }

  /** Makes the mirror equal to these files of a folder. If it fails, the earlier copy is still whole. */
  async publish(owner: string, root: string, listed: readonly FileEntry[], note: Json): Promise<void> {
    const wanted = fileEntrySchema.array().parse(listed)
    const at = new Date().toISOString()
    for (let attempts = 0; attempts < MAX_ATTEMPTS; attempts++) {
      const current = await this.#heldBy(owner)
      if (!this.#upload || this.#upload.base?.revision !== current?.manifest.revision) {
        this.#upload = new Upload(this.#bucket, current?.manifest)
      }
      const { files, unused } = await this.#upload.send(root, wanted)
      if (!(await this.#replace(current, { v: 1, revision: randomUUID(), owner, at, note, files }))) continue
      // These were listed before the write, and a later owner uses only what that write names and what it uploads
      // itself. So they can be deleted even if the lease has since been lost. Any that remain are found again next
      // time.
      await mapConcurrently(unused, (name) => this.#bucket.delete(`chunks/${name}`)).catch(() => undefined)
      return
    }
    throw this.#contended()
  }

  /** Makes a folder equal to the mirror. Where there is no mirror, the folder is left alone. */
  async download(into: string, onProgress?: OnProgress): Promise<Mirrored | undefined> {
    for (let attempts = 0; attempts < MAX_ATTEMPTS; attempts++) {
      const manifest = (await this.#current())?.manifest
      if (!manifest) return undefined
      try {
        await downloadFiles(this.#bucket, manifest.files, into, onProgress)
        return summaryOf(manifest)
      } catch (error) {
        // An owner that has published since has deleted the chunks that it replaced.
        if (codeOf(error) !== 'mirror_damaged') throw error
        if ((await this.#current())?.manifest.revision === manifest.revision) throw error
      }
    }
    throw this.#contended()
  }

  async #current(): Promise<Current | undefined> {
    const known = this.#lastRead
    const stored = await this.#bucket.get(MANIFEST, known)
    if (stored === known) return known
    this.#lastRead = stored && { ...stored, manifest: parseManifest(stored.body, this.#bucket.url) }
    return this.#lastRead
  }

  async #heldBy(owner: string): Promise<Current | undefined> {
    const current = await this.#current()
    if (current && current.manifest.owner !== owner) throw this.#lostTo(current.manifest)
    return current
  }

  /** A rejected write may be the retry of one that succeeded, and only the manifest can tell. */
  async #replace(current: Current | undefined, next: Manifest): Promise<boolean> {
    if (await this.#bucket.swap(MANIFEST, current?.etag, Buffer.from(JSON.stringify(next)))) return true
    return (await this.#current())?.manifest.revision === next.revision
  }

  #lostTo({ owner }: Manifest): StepbookError {
    return new StepbookError('lease_lost', `${owner} has taken over the run that is mirrored at ${this.#bucket.url}.`)
  }

  #contended(): StepbookError {
    const message = `The mirror ${this.#bucket.url} keeps changing, since another process is writing to it. Try again.`
    return new StepbookError('mirror_failed', message)
  }
}

function summaryOf({ owner, note, files, at }: Manifest): Mirrored {
  return { owner, note, files: files.map(({ chunks, ...file }) => file), at }
}
