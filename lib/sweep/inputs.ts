import { messageOf, Refusal } from '../errors.js'
import { parseJson } from '../formats/json.js'
import { readText } from '../formats/text.js'

const MAX_PROBLEMS_SHOWN = 10

/**
 * Reads a file with one JSON value on each line, and returns the result of `check` for each. Blank lines are skipped.
 * If any line is invalid, the whole file is refused, with the place of each.
 */
export async function readInputs<Checked>(
  file: string,
  check: (value: unknown, line: number) => Promise<Checked>,
): Promise<Checked[]> {
  const text = await readText(file)
  // Files that were joined with `cat` keep each one's BOM.
  const lines = text.split('\n').map((line) => line.replace(/^\uFEFF/, ''))
  const checked: Checked[] = []
  const problems: string[] = []
  for (const [index, content] of lines.entries()) {
    if (content.trim() === '') continue
    const line = index + 1
    let place = ''
    try {
      const { value } = parseJson(content, file, line)
      place = `${file}:${line}: `
      checked.push(await check(value, line))
    } catch (error) {
      if (!(error instanceof Refusal)) throw error
      problems.push(place + messageOf(error))
    }
  }
  if (problems.length > 0) throw new Refusal('bad_inputs', adviceOnShape(file, text) ?? summaryOf(problems))
  if (checked.length === 0) throw new Refusal('bad_inputs', `${file}: this is empty. Put one JSON input on each line.`)
  return checked
}

function summaryOf(problems: string[]): string {
  const more = problems.length - MAX_PROBLEMS_SHOWN
  const rest = more > 0 ? [`${more} more of its lines are invalid.`] : []
  return [...problems.slice(0, MAX_PROBLEMS_SHOWN), ...rest, 'No run was started.'].join('\n')
}

/** A file that is one JSON document has an error on nearly every line, and none of those says what is wrong. */
function adviceOnShape(file: string, text: string): string | undefined {
  let whole: unknown
  try {
    whole = JSON.parse(text)
  } catch {
    return undefined
  }
  const isList = Array.isArray(whole)
  if (!isList && !text.trim().includes('\n')) return undefined
  const [what, filter] = isList ? ['list', '.[]'] : ['value over several lines', '.']
  return `${file}: this is one JSON ${what}. Put each input on a line of its own, as jq -c '${filter}' does.`
}
