import { messageOf } from '../../errors.js'
import type { Json } from '../../formats/json.js'
import { toPlainJson } from '../../formats/plain-json.js'
import type { Shown } from '../shapes.js'

const MOST = { valueCharacters: 50_000, textCharacters: 6000, items: 300 }

/** Cuts what is sent down to what a person will read, unless the whole is asked for, and knows whether it has. */
export class Truncator {
  hasCut = false

  constructor(private readonly whole = false) {}

  /** A stored value may be missing or damaged, which is no reason to show nothing else. */
  value(read: () => unknown): Shown | undefined {
    try {
      const value = read()
      if (value === undefined) return undefined
      const json = toPlainJson(value, { bytes: ({ length }) => `(${length} bytes)` })
      const text = typeof value === 'string' ? value : json
      if (this.fits(text.length, MOST.valueCharacters)) return { value: JSON.parse(json) as Json }
      return { start: text.slice(0, MOST.valueCharacters).toWellFormed(), length: text.length }
    } catch (error) {
      return { fault: messageOf(error) }
    }
  }

  text(text: string): string {
    return this.fits(text.length, MOST.textCharacters) ? text : `${text.slice(0, MOST.textCharacters)}…`.toWellFormed()
  }

  lines(lines: string[]): string[] {
    const more = ` … and ${lines.length - MOST.items} more lines`
    const kept = this.fits(lines.length, MOST.items) ? lines : [...lines.slice(0, MOST.items), more]
    return kept.map((line) => this.text(line))
  }

  latest<Item>(items: Item[]): Item[] {
    return this.fits(items.length, MOST.items) ? items : items.slice(-MOST.items)
  }

  private fits(length: number, most: number): boolean {
    if (this.whole || length <= most) return true
    this.hasCut = true
    return false
  }
}
