import { StringDecoder } from 'node:string_decoder'

/** The head and the tail of a stream, in constant memory. */
export class Excerpt {
  private readonly head: Buffer
  private readonly tail: Buffer
  private length = 0

  constructor(bytes: number) {
    this.head = Buffer.alloc(bytes / 2)
    this.tail = Buffer.alloc(bytes / 2)
  }

  push(chunk: Buffer): void {
    const { head, tail } = this
    if (this.length < head.length) chunk.copy(head, this.length)
    const newest = chunk.subarray(-tail.length)
    tail.copyWithin(0, newest.length)
    newest.copy(tail, tail.length - newest.length)
    this.length += chunk.length
  }

  /** All of the text if it fits. Otherwise the middle is replaced by a notice that ends with this advice. */
  text(advice: string): string {
    const { head, tail, length } = this
    if (length <= head.length) return head.toString('utf8', 0, length)
    const missing = length - head.length - tail.length
    if (missing <= 0) return Buffer.concat([head, tail.subarray(-missing)]).toString()

    // Neither side of the cut keeps half a character.
    const start = new StringDecoder().write(head)
    const end = tail.toString().replace(/^\uFFFD{1,3}/, '')
    return `${start}\n[${missing} bytes are left out. ${advice}]\n${end}`
  }
}
