import fs from 'node:fs'
import { changedLines } from '../../formats/changed-lines.js'
import { count } from '../../formats/numbers.js'
import { clip } from '../../formats/phrases.js'
import { maskText } from '../../formats/secrets.js'
import { currentStep, type Details } from '../../run/index.js'
import { changeFile } from './change.js'
import { assertEncodable, existingTextFile, NEW_FILE, shownText, withEndingsOf } from './text-file.js'

/** A reader of the journal keeps every record's `diff` in memory. */
const [DIFF_CHARACTERS, LINE_CHARACTERS] = [16_000, 2000]

/** Replaces a file's content. The input does not say what was lost, so the step's record does. */
export function writeFile(input: { path: string; content: string }): void {
  let change: Details = {}
  changeFile(input, (file) => {
    const old = existingTextFile(file)
    assertEncodable(old, input.content, input.path)
    const text = withEndingsOf(old.text, input.content)
    if (!fs.existsSync(file)) change = { created: true }
    else if (old !== NEW_FILE) change = { diff: shortDiff(shownText(old), text) }
    return { ...old, text }
  })
  currentStep().annotate(change)
}

function shortDiff(before: string, after: string): string[] {
  // Mask first: a secret that is cut into lines would no longer be recognized.
  const lines = changedLines(maskText(before), maskText(after)).map((line) => clip(line, LINE_CHARACTERS))
  let length = 0
  const kept = lines.filter((line) => (length += line.length + 1) <= DIFF_CHARACTERS)
  if (kept.length === lines.length) return lines
  const more = (mark: string): string => count(lines.slice(kept.length).filter((line) => line.startsWith(mark)).length)
  return [...kept, `… and ${more('-')} more lines deleted, ${more('+')} added`]
}
