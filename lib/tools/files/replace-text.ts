import { StepbookError } from '../../errors.js'
import { maskText } from '../../formats/secrets.js'
import { describeNearMatch } from './near-match.js'
import { assertEncodable, shownText, withEndingsOf, type TextFile } from './text-file.js'

interface Edit {
  path: string
  old_text: string
  new_text: string
  replace_all?: boolean
}

/** Applies an edit regardless of its line endings. Text outside the matches keeps its line endings. */
export function replaceText(file: TextFile, { path, old_text, new_text, replace_all }: Edit): string {
  assertEncodable(file, old_text + new_text, path)
  const { text } = file
  const plain = text.replaceAll('\r\n', '\n')
  const wanted = old_text.replaceAll('\r\n', '\n')
  const between = plain.split(wanted)
  if (between.length === 1) throw noMatch(file, wanted, path)
  if (between.length > 2 && !replace_all) {
    const advice = 'Add the lines around the one that you mean, or set replace_all.'
    throw new StepbookError('many_matches', `old_text is in ${path} ${between.length - 1} times. ${advice}`)
  }
  if (file.encoding === 'latin1' && between.slice(0, -1).some((before) => splitsCharacter(before, wanted))) {
    const advice = 'Start old_text later, or at the start of a line.'
    throw new StepbookError(
      'bad_encoding',
      `${path} is not UTF-8, and old_text may start inside a character. ${advice}`,
    )
  }

  let position = 0
  const take = (length: number): string => {
    const start = position
    for (let left = length; left > 0; left--) position += text.startsWith('\r\n', position) ? 2 : 1
    return text.slice(start, position)
  }
  const kept = between.map(({ length }) => {
    const part = take(length)
    take(wanted.length)
    return part
  })
  return kept.join(withEndingsOf(text, new_text))
}

/** In GBK, Big5 and Shift JIS, a byte from `0` up may be the second half of a character that starts above ASCII. */
function splitsCharacter(before: string, match: string): boolean {
  return before.slice(-1) > '\x7F' && match >= '0'
}

function noMatch(file: TextFile, wanted: string, path: string): StepbookError {
  // Mask first: a truncated secret would no longer be recognized.
  const shown = maskText(shownText(file)).replaceAll('\r\n', '\n')
  if (shown.includes(wanted)) {
    return new StepbookError('masked_text', `old_text holds a mask that is not in ${path}. Edit the text around it.`)
  }
  const near = describeNearMatch(shown, wanted)
  const rest = near
    ? `, though it is there with other white space or punctuation. Copy the text exactly. ${near}`
    : '. Read the file, and copy the text exactly.'
  return new StepbookError('no_match', `old_text is not in ${path}${rest}`)
}
