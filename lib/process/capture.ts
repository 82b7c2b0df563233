import fs from 'node:fs'
import path from 'node:path'
import type { Secret } from '../formats/secrets.js'
import { writeFailure } from '../journal.js'
import { Excerpt } from './excerpt.js'
import { Masker } from './masker.js'

type Stream = 'stdout' | 'stderr'

/**
 * Captures a command's output, with secrets masked. All of it goes to a log, and each stream's head and tail is kept.
 */
export class Capture {
  private readonly descriptor: number
  private readonly streams: Record<Stream, { masker: Masker; excerpt: Excerpt }>

  constructor(
    private readonly log: string,
    secrets: readonly Secret[],
    keptBytes: number,
  ) {
    const stream = (): Capture['streams'][Stream] => ({ masker: new Masker(secrets), excerpt: new Excerpt(keptBytes) })
    this.streams = { stdout: stream(), stderr: stream() }
    this.descriptor = this.writing(() => {
      fs.mkdirSync(path.dirname(log), { recursive: true })
      return fs.openSync(log, 'a', 0o600)
    })
  }

  push(stream: Stream, chunk: Buffer): void {
    this.keep(stream, this.streams[stream].masker.push(chunk))
  }

  close(): void {
    try {
      for (const stream of ['stdout', 'stderr'] as const) this.keep(stream, this.streams[stream].masker.end())
    } finally {
      fs.closeSync(this.descriptor)
    }
  }

  text(stream: Stream, advice: string): string {
    return this.streams[stream].excerpt.text(advice)
  }

  /** The write blocks, so a command that outpaces the disk waits for it and nothing piles up in memory. */
  private keep(stream: Stream, bytes: Buffer): void {
    this.streams[stream].excerpt.push(bytes)
    this.writing(() => fs.appendFileSync(this.descriptor, bytes))
  }

  private writing<Result>(write: () => Result): Result {
    try {
      return write()
    } catch (error) {
      throw writeFailure(this.log, error)
    }
  }
}
