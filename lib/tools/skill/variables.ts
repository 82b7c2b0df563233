import { listOf } from '../../formats/phrases.js'
import { currentStep } from '../../run/index.js'
import { badSkill } from './error.js'

type Variables = Record<string, string | number | boolean | undefined>

const PLACEHOLDER = /(\\?)\{\{\s*([\p{L}\p{N}_.-]+)\s*\}\}/gu
/** A fenced block, which ends with the text if it is never closed, or a span of code within a line. */
const CODE = /^[ \t>]*(`{3,}(?!.*`)|~{3,})[^]*?(?:^[ \t>]*\1[`~]*[ \t]*$|(?![^]))|(`+).+?\2/gm

/**
 * Substitutes variables in one pass, so that a value which itself contains `{{…}}` is not expanded. In code or after a
 * `$`, a name that is not among the variables belongs to another template language, and stays.
 */
export function substituteVariables(body: string, variables: Variables, file: string): string {
  const code = [...body.matchAll(CODE)]
  const isInCode = (at: number): boolean => code.some(({ index, 0: { length } }) => index <= at && at < index + length)
  const missing = new Set<string>()
  const kept = new Set<string>()

  const text = body.replace(PLACEHOLDER, (whole, escape: string, name: string, at: number) => {
    if (escape) return whole.slice(1)
    const isGiven = Object.hasOwn(variables, name)
    if (isGiven && variables[name] !== undefined) return String(variables[name])
    const isForeign = !isGiven && (body[at - 1] === '$' || isInCode(at))
    if (isForeign) kept.add(`{{${name}}}`)
    else missing.add(`{{${name}}}`)
    return whole
  })

  if (missing.size > 0)
    throw badSkill(
      file,
      `${listOf([...missing])} has no value. Give it in variables, or write \\{{ to keep it as text.`,
    )
  if (kept.size > 0) {
    const message = `${file}: ${listOf([...kept])} has no value in variables, and is kept as text.`
    currentStep().warnOnce('skill_braces_kept', message, message)
  }
  return text
}
