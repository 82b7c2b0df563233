/** ` Did you mean "x"?` if a known word is close to this one, and otherwise the known words. */
export function suggest(word: string, known: readonly string[]): string {
  const plain = (text: string): string => text.toLowerCase().replace(/[^a-z0-9]/g, '')
  const [nearest] = known
    .map((candidate) => ({ candidate, distance: editDistance(plain(word), plain(candidate)) }))
    .sort((a, b) => a.distance - b.distance)
  if (nearest && nearest.distance <= Math.min(Math.max(word.length, nearest.candidate.length) / 2, 4))
    return ` Did you mean "${nearest.candidate}"?`
  return known.length > 0 ? ` Choose from: ${listOf(known, 20)}.` : ''
}

/** Names a key that is not among the known ones, with a guess at what was meant. */
export function unknownKey(key: string, known: readonly string[]): string {
  return `unknown key "${key}".${suggest(key, known)}`
}

/** `unknownKey` for the first such key of an object, if it has one. */
export function unknownKeyIn(given: object, known: readonly string[]): string | undefined {
  const key = Object.keys(given).find((each) => !known.includes(each))
  return key === undefined ? undefined : unknownKey(key, known)
}

/** Items joined by commas, with a count in place of those past the first few. */
export function listOf(items: readonly string[], max = 5): string {
  const shown = items.slice(0, max).join(', ')
  return items.length > max ? `${shown} and ${items.length - max} more` : shown
}

/** Text cut to a length, with an ellipsis if anything is missing. */
export function clip(text: string, max: number): string {
  return (text.length > max ? `${text.slice(0, max - 1)}…` : text).toWellFormed()
}

/** Escapes control characters and bidirectional overrides, so that untrusted text is safe to display. */
export function escapeControls(text: string): string {
  const escape = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`
  return text.replaceAll('\r\n', '\n').replace(/[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu, escape)
}

/** Quotes a word for a POSIX shell. */
export function shellWord(word: string): string {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`
}

function editDistance(a: string, b: string): number {
  let row = Array.from({ length: b.length + 1 }, (_, index) => index)
  for (let i = 0; i < a.length; i++) {
    const next = [i + 1]
    for (let j = 0; j < b.length; j++) {
      next.push(Math.min((row[j + 1] ?? 0) + 1, (next[j] ?? 0) + 1, (row[j] ?? 0) + (a[i] === b[j] ? 0 : 1)))
    }
    row = next
  }
  return row[b.length] ?? 0
}
