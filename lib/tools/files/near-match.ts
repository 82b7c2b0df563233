import { clip } from '../../formats/phrases.js'

const SHOWN_CHARACTERS = 4000
/** Spaces and formatting marks that a reader takes for a plain space, or cannot see. */
const INVISIBLE = /[^\S \t\n]|\p{Cf}/gu

/** Quotes the first lines that have `wanted` but for white space and typography. Undefined if there are none. */
export function describeNearMatch(text: string, wanted: string): string | undefined {
  const lines = text.split('\n')
  const folded = lines.map(fold)
  const needle = fold(wanted)
  const start = folded.join('').indexOf(needle)
  if (needle === '' || start < 0) return undefined

  let length = 0
  const ends = folded.map((line) => (length += line.length))
  const first = ends.findIndex((end) => end > start)
  const last = ends.findIndex((end) => end >= start + needle.length)
  const found = lines.slice(first, last + 1).join('\n')
  const invisible = [...new Set(found.match(INVISIBLE))].map(codePointOf)
  const notice = invisible.length > 0 ? `\nThat text has invisible characters: ${invisible.join(', ')}.` : ''
  return `From line ${first + 1}, the file has:\n${clip(found, SHOWN_CHARACTERS)}\n[End of the file's text.]${notice}`
}

/** Removes the differences that are lost when text is retyped. */
function fold(text: string): string {
  return text
    .normalize('NFKD')
    .replace(/[\s\p{Cf}]/gu, '')
    .replace(/\p{Quotation_Mark}/gu, '"')
    .replace(/\p{Dash}/gu, '-')
}

function codePointOf(character: string): string {
  return `U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, '0')}`
}
