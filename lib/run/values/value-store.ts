import { Refusal } from '../../errors.js'
import { sha256 } from '../../formats/digest.js'
import type { Json } from '../../formats/json.js'
import { decode, type Rewrite } from './decode.js'
import type { Encoded } from './encode.js'

/** Where a store keeps the large values of one run, each under the hash of its content. */
export interface Blobs {
  hashes(): string[]
  /** Returns nothing if there is no such value. */
  get(hash: string): Buffer | undefined
  /** The value must be durable no later than any record that is appended after this call. */
  put(hash: string, content: string | Buffer): void
  /** Where a value is, for a message. */
  locate(hash: string): string
}

/** Saves and reads the values of one run. Small ones stand in their records, and large ones are blobs. */
export class ValueStore {
  private readonly saved = new Set<string>()
  private relocate?: Rewrite

  constructor(readonly blobs: Blobs) {}

  /** Saves a value's large parts, which must come before any record that names them, and returns its JSON. */
  save({ json, files }: Encoded): Json {
    for (const [hash, text] of files ?? []) {
      if (this.saved.has(hash)) continue
      this.blobs.put(hash, text)
      this.saved.add(hash)
    }
    return json
  }

  /** A fresh copy of a stored value. */
  read({ json, files }: Encoded): unknown {
    return decode(json, (hash) => JSON.parse(files?.get(hash) ?? this.verified(hash)) as Json, this.relocate)
  }

  /** A run's folder moves with the run. From now on, a path in one of its earlier places is read as one in `folder`. */
  followFolder(earlier: readonly string[], folder: string): void {
    const places = earlier.filter((place) => place !== folder)
    if (places.length === 0) return
    this.relocate = (text) => {
      const place = places.find((each) => text === each || text.startsWith(`${each}/`))
      return place === undefined ? text : folder + text.slice(place.length)
    }
  }

  /** `read` for a field of a record, which is absent if there was no value. */
  recorded(json: Json | undefined): unknown {
    return json === undefined ? undefined : this.read({ json })
  }

  /** Copies in the large values of another run, as they are. */
  copyFrom({ blobs }: ValueStore): void {
    for (const hash of blobs.hashes()) {
      const content = blobs.get(hash)
      if (content) this.blobs.put(hash, content)
    }
  }

  private verified(hash: string): string {
    const damaged = (why: string): Refusal =>
      new Refusal(
        'damaged_journal',
        `${this.blobs.locate(hash)}: this value of the run is damaged: ${why}. Restore it from a copy.`,
      )
    if (!/^[0-9a-f]{64}$/.test(hash)) throw damaged('its name is not a hash')
    const content = this.blobs.get(hash)
    if (!content) throw damaged('it is missing')
    if (sha256(content) !== hash) throw damaged('its content does not match its hash')
    this.saved.add(hash)
    return content.toString()
  }
}
