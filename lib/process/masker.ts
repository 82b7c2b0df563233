import type { Secret } from '../formats/secrets.js'

/** Masks secrets in a stream of bytes, wherever its chunks are cut. All other bytes pass unchanged. */
export class Masker {
  /** Text here is Latin-1, in which a character is a byte. */
  private readonly masks: Map<string, string>
  private readonly anySecret: RegExp
  private held = ''

  constructor(secrets: readonly Secret[]) {
    this.masks = new Map(secrets.map(({ value, mask }) => [Buffer.from(value).toString('latin1'), mask]))
    const longestFirst = [...this.masks.keys()].sort((a, b) => b.length - a.length)
    this.anySecret = new RegExp(longestFirst.map((value) => value.replace(/\W/g, '\\$&')).join('|'), 'g')
  }

  /** Returns the masked bytes. A suffix that could be the start of a secret is held back. */
  push(chunk: Buffer): Buffer {
    if (this.masks.size === 0) return chunk
    const text = this.held + chunk.toString('latin1')
    let cut = Math.min(...[...this.masks.keys()].map((secret) => startOfUnfinished(secret, text)))
    for (const { index, 0: secret } of text.matchAll(this.anySecret)) {
      if (index < cut) cut = Math.max(cut, index + secret.length)
    }
    this.held = text.slice(cut)
    return this.masked(text.slice(0, cut))
  }

  /** Returns what was held back. */
  end(): Buffer {
    return this.held === '' ? Buffer.alloc(0) : this.masked(this.held)
  }

  private masked(text: string): Buffer {
    const masked = text.replace(this.anySecret, (secret) => this.masks.get(secret) ?? '')
    return Buffer.from(masked, 'latin1')
  }
}

function startOfUnfinished(secret: string, text: string): number {
  let start = Math.max(0, text.length - secret.length + 1)
  while (!secret.startsWith(text.slice(start))) start++
  return start
}
