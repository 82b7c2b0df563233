import { isOrdinaryWord, LOOKBEHIND, patternOf, type Secret } from '../formats/secrets.js'

/** Masks secrets in a stream of bytes, wherever its chunks are cut. All other bytes pass unchanged. */
export class Masker {
  /** Text here is Latin-1, in which a character is a byte. */
  private readonly masks: Map<string, string>
  private readonly anySecret: RegExp
  /** The end of what has been returned, unmasked. It decides whether the next byte starts a word. */
  private before = ''
  private held = ''

  constructor(secrets: readonly Secret[]) {
    this.masks = new Map(secrets.map(({ value, mask }) => [Buffer.from(value).toString('latin1'), mask]))
    const longestFirst = [...this.masks.keys()].sort((a, b) => b.length - a.length)
    this.anySecret = new RegExp(longestFirst.map(patternOf).join('|'), 'g')
  }

  /** Returns the masked bytes. A suffix that could be the start of a secret is held back. */
  push(chunk: Buffer): Buffer {
    if (this.masks.size === 0) return chunk
    this.held += chunk.toString('latin1')
    return this.release(Math.min(...[...this.masks.keys()].map((secret) => startOfUnfinished(secret, this.held))))
  }

  /** Returns what was held back. */
  end(): Buffer {
    return this.held === '' ? Buffer.alloc(0) : this.release(this.held.length)
  }

  /** Masks and returns this many held bytes, and the rest of a secret that starts among them. */
  private release(count: number): Buffer {
    const text = this.before + this.held
    const limit = this.before.length + count
    let position = this.before.length
    let masked = ''
    this.anySecret.lastIndex = position
    for (const { index, 0: secret } of text.matchAll(this.anySecret)) {
      if (index >= limit) break
      masked += text.slice(position, index) + (this.masks.get(secret) ?? '')
      position = index + secret.length
    }
    const cut = Math.max(position, limit)
    this.before = text.slice(Math.max(0, cut - LOOKBEHIND), cut)
    this.held = text.slice(cut)
    return Buffer.from(masked + text.slice(position, cut), 'latin1')
  }
}

function startOfUnfinished(secret: string, text: string): number {
  // A word is undecided until the character after it, or after a hyphen that follows it, has arrived.
  const whole = isOrdinaryWord(secret) ? `${secret}-x` : secret
  let start = Math.max(0, text.length - whole.length + 1)
  while (!whole.startsWith(text.slice(start))) start++
  return start
}
