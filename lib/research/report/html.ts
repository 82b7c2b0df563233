/** Markup that is safe to put in a page. Only `html` makes it, so any other text is escaped. */
class Markup {
  constructor(readonly source: string) {}
}

export type { Markup }

type Piece = Markup | string | number | false | null | undefined | readonly Piece[]

/** A template tag that escapes every interpolated value, except `Markup`. */
export function html(literals: TemplateStringsArray, ...pieces: Piece[]): Markup {
  return new Markup(literals.reduce((source, literal, index) => source + sourceOf(pieces[index - 1]) + literal))
}

function sourceOf(piece: Piece): string {
  if (piece === undefined || piece === null || piece === false) return ''
  if (piece instanceof Markup) return piece.source
  if (typeof piece === 'object') return piece.map(sourceOf).join('')
  return String(piece).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`)
}
