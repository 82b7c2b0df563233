// A call to a host is one command. Its stdin carries a line of JSON, and its stdout a marked line of JSON for each
// frame. Raw bytes may follow either.
import { z } from 'zod'
import { StepbookError } from '../../errors.js'

/** Distinguishes frames from whatever a shell's start-up files or a flow may print. */
export const MARK = '\u001estepbook '

export const frameSchema = z.union([
  z.object({ note: z.string() }),
  z.object({ error: z.object({ code: z.string(), message: z.string(), isRefusal: z.boolean() }) }),
  z.object({ reply: z.unknown() }),
])

type Frame = z.infer<typeof frameSchema>

export function lineOf(frame: Frame): string {
  return `\n${MARK}${JSON.stringify(frame)}\n`
}

/** Reads a stream as lines and as runs of bytes. */
export class Reader {
  private readonly chunks: AsyncIterator<Buffer>
  private rest: Buffer = Buffer.alloc(0)

  constructor(stream: AsyncIterable<Buffer>) {
    this.chunks = stream[Symbol.asyncIterator]()
  }

  /** Returns nothing once the stream has ended. */
  async line(): Promise<string | undefined> {
    const parts: Buffer[] = []
    while (await this.fill()) {
      const end = this.rest.indexOf('\n')
      parts.push(this.take(end < 0 ? this.rest.length : end + 1))
      if (end >= 0) return Buffer.concat(parts).subarray(0, -1).toString()
    }
    return undefined
  }

  async *bytes(size: number): AsyncGenerator<Buffer> {
    for (let left = size; left > 0;) {
      if (!(await this.fill())) throw new StepbookError('cut_short', 'the transfer ended before it was complete.')
      const chunk = this.take(left)
      left -= chunk.length
      yield chunk
    }
  }

  private async fill(): Promise<boolean> {
    while (this.rest.length === 0) {
      const next = await this.chunks.next()
      if (next.done) return false
      this.rest = next.value
    }
    return true
  }

  private take(most: number): Buffer {
    const taken = this.rest.subarray(0, most)
    this.rest = this.rest.subarray(most)
    return taken
  }
}
