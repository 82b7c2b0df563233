import { messageOf } from '../../errors.js'
import type { Json } from '../../formats/json.js'
import { toPlainJson } from '../../formats/plain-json.js'
import type { DisplayValue } from '../api-types.js'

const LIMITS = { valueCharacters: 50_000, textCharacters: 6000, items: 300 }

/** Truncates what is sent to the page, unless `whole` is set, and records whether it cut anything. */
export class Truncator {
  hasCut = false

  constructor(private readonly whole = false) {}

  /** A stored value may be missing or damaged. That is reported in its place, so the rest of the step still shows. */
  value(read: () => unknown): DisplayValue | undefined {
    try {
      const value = read()
      if (value === undefined) return undefined
      const json = toPlainJson(value, { bytes: ({ length }) => `(${length} bytes)` })
      const text = typeof value === 'string' ? value : json
      if (this.fits(text.length, LIMITS.valueCharacters)) return { value: JSON.parse(json) as Json }
      return { start: text.slice(0, LIMITS.valueCharacters).toWellFormed(), length: text.length }
    } catch (error) {
      return { fault: messageOf(error) }
    }
  }

  text(text: string): string {
    return this.fits(text.length, LIMITS.textCharacters)
      ? text
      : `${text.slice(0, LIMITS.textCharacters)}…`.toWellFormed()
  }

  lines(lines: string[]): string[] {
    const more = ` … and ${lines.length - LIMITS.items} more lines`
    const kept = this.fits(lines.length, LIMITS.items) ? lines : [...lines.slice(0, LIMITS.items), more]
    return kept.map((line) => this.text(line))
  }

  latest<Item>(items: Item[]): Item[] {
    return this.fits(items.length, LIMITS.items) ? items : items.slice(-LIMITS.items)
  }

  private fits(length: number, max: number): boolean {
    if (this.whole || length <= max) return true
    this.hasCut = true
    return false
  }
}
