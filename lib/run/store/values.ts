import fs from 'node:fs'
import path from 'node:path'
import { codeOf, messageOf, Refusal } from '../../errors.js'
import { sha256 } from '../../formats/digest.js'
import type { Json } from '../../formats/json.js'
import { syncFolder, writeDurably, writeFailure } from '../../journal.js'
import { decode, type Encoded } from '../values/index.js'
import { readFailure } from './read.js'

/** The large values of one run: files in its folder, named by their hash. */
export class ValueStore {
  private readonly folder: string
  private readonly saved = new Set<string>()

  constructor(runFolder: string) {
    this.folder = path.join(runFolder, 'values')
  }

  /** Puts a value's files on disk, which must come before any record that names them, and gives its JSON. */
  save({ json, files }: Encoded): Json {
    for (const [hash, text] of files ?? []) {
      if (this.saved.has(hash)) continue
      try {
        if (fs.mkdirSync(this.folder, { recursive: true, mode: 0o700 })) syncFolder(path.dirname(this.folder))
        writeDurably(this.fileOf(hash), text)
      } catch (error) {
        throw writeFailure(this.fileOf(hash), error)
      }
      this.saved.add(hash)
    }
    return json
  }

  /** A fresh copy of a stored value. */
  read({ json, files }: Encoded): unknown {
    return decode(json, (hash) => JSON.parse(files?.get(hash) ?? this.verified(hash)) as Json)
  }

  /** `read` for a field of a record, which is absent if there was no value. */
  recorded(json: Json | undefined): unknown {
    return json === undefined ? undefined : this.read({ json })
  }

  private verified(hash: string): string {
    const file = this.fileOf(hash)
    const refuse = (why: string): Refusal =>
      new Refusal('damaged_journal', `${file}: this value of the run is damaged: ${why}. Restore it from a copy.`)
    if (!/^[0-9a-f]{64}$/.test(hash)) throw refuse('its name is not a hash')
    let bytes: Buffer
    try {
      bytes = fs.readFileSync(file)
    } catch (error) {
      throw codeOf(error) === 'ENOENT' ? refuse(messageOf(error)) : readFailure(file, error)
    }
    if (sha256(bytes) !== hash) throw refuse('its content does not match its hash')
    this.saved.add(hash)
    return bytes.toString()
  }

  private fileOf(hash: string): string {
    return path.join(this.folder, `${hash}.json`)
  }
}
