import fs from 'node:fs'
import path from 'node:path'
import { writeAtomically, type Content } from '../atomic-write.js'
import { syncFolder } from './twins.js'

/** Appends to a file by rewriting all of it. The fallback for `Twins` on file systems without hard links. */
export class Rewriter {
  private content: Buffer = Buffer.alloc(0)

  constructor(
    private readonly file: string,
    private readonly assertOwner: () => void,
  ) {}

  /** Takes over the first `length` bytes of the file. */
  async adopt(length: number): Promise<void> {
    if (length > 0) this.content = (await fs.promises.readFile(this.file)).subarray(0, length)
  }

  commit(bytes: Buffer): void {
    this.assertOwner()
    this.content = Buffer.concat([this.content, bytes])
    writeDurably(this.file, this.content)
  }
}

/** Replaces a private file whole, and returns once both its content and its name are on disk. */
export function writeDurably(file: string, content: Content): void {
  writeAtomically(file, content, { mode: 0o600 })
  syncFolder(path.dirname(file))
}
