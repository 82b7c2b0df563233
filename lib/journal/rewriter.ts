import path from 'node:path'
import { writeAtomically } from '../atomic-write.js'
import { syncFolder } from './twins.js'

/** Appends to a file by rewriting all of it, for file systems without hard links. It stands in for `Twins`. */
export class Rewriter {
  constructor(
    private readonly file: string,
    private content: Buffer,
    private readonly assertOwner: () => void,
  ) {}

  commit(bytes: Buffer): void {
    this.assertOwner()
    this.content = Buffer.concat([this.content, bytes])
    writeDurably(this.file, this.content)
  }
}

/** Replaces a private file whole, and returns once both its content and its name are on disk. */
export function writeDurably(file: string, content: string | Buffer): void {
  writeAtomically(file, content, { mode: 0o600 })
  syncFolder(path.dirname(file))
}
