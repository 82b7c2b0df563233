import { StepbookError } from '../../errors.js'
import { maskText } from '../../formats/secrets.js'
import { withEndingsOf } from './text-file.js'

interface Edit {
  path: string
  old_text: string
  new_text: string
  replace_all?: boolean
}

/** Applies an edit regardless of its line endings. Text outside the matches keeps its line endings. */
export function replaceText(text: string, { path, old_text, new_text, replace_all }: Edit): string {
  const plain = text.replaceAll('\r\n', '\n')
  const wanted = old_text.replaceAll('\r\n', '\n')
  const between = plain.split(wanted)
  if (between.length === 1) {
    if (maskText(plain).includes(wanted)) {
      throw new StepbookError('masked_text', `old_text holds a mask that is not in ${path}. Edit the text around it.`)
    }
    const squeezed = (some: string): string => some.replace(/\s+/g, '')
    const hint = squeezed(plain).includes(squeezed(wanted)) ? ', though it is there with other white space' : ''
    throw new StepbookError('no_match', `old_text is not in ${path}${hint}. Read the file, and copy the text exactly.`)
  }
  if (between.length > 2 && !replace_all) {
    const advice = 'Add the lines around the one that you mean, or set replace_all.'
    throw new StepbookError('many_matches', `old_text is in ${path} ${between.length - 1} times. ${advice}`)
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
