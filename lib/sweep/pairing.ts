import { isObject } from '../formats/json.js'
import { fingerprinter } from '../run/index.js'
import type { Case } from './cases.js'

const fingerprint = fingerprinter([])

/** The cases of two sweeps that have one input. Its repeats pair off in order. */
export interface Match {
  a: Case[]
  b: Case[]
}

/**
 * Matches cases by their input. If no input is in both sweeps, the change may have been made with `--set`. Then the
 * fields that have one value throughout each sweep, and differ between the two, are `ignored` and taken out of the inputs.
 */
export function matchCases(a: Case[], b: Case[]): { matches: Match[]; ignored: string[] } {
  const exact = { matches: matchBy(a, b, ({ digest }) => digest), ignored: [] }
  const [first, second] = [distinctInputsOf(a), distinctInputsOf(b)]
  // With only one input, every field has one value throughout.
  if (exact.matches.some(isInBoth) || first.length < 2 || second.length < 2) return exact

  const ignored = fieldsSetApart(first, second)
  const strip = (each: Case): Case => ({ ...each, input: ignored.reduce(without, each.input) })
  const keyOf = ({ run, status, input }: Case): string => (status === 'damaged' ? run : fingerprint(input))
  const matches = matchBy(a.map(strip), b.map(strip), keyOf)
  return matches.some(isInBoth) ? { matches, ignored: ignored.map((keys) => keys.join('.')) } : exact
}

export function isInBoth({ a, b }: Match): boolean {
  return a.length > 0 && b.length > 0
}

/** In the order of the keys, so that it does not depend on which sweep is named first. */
function matchBy(a: Case[], b: Case[], keyOf: (each: Case) => string): Match[] {
  const matches = new Map<string, Match>()
  const matchOf = (each: Case): Match => {
    const key = keyOf(each)
    const match = matches.get(key) ?? { a: [], b: [] }
    matches.set(key, match)
    return match
  }
  for (const each of a) matchOf(each).a.push(each)
  for (const each of b) matchOf(each).b.push(each)
  return [...matches].sort(([x], [y]) => (x < y ? -1 : 1)).map(([, match]) => match)
}

function distinctInputsOf(cases: Case[]): unknown[] {
  return cases.filter(({ status, repeat }) => status !== 'damaged' && repeat === 1).map(({ input }) => input)
}

/** The keys that lead to each field which is the same in all of `a` and in all of `b`, but not in both. */
function fieldsSetApart(a: unknown[], b: unknown[]): string[][] {
  const keys = new Set([...a, ...b].filter(isObject).flatMap(Object.keys))
  return [...keys].flatMap((key) => {
    const field = (input: unknown): unknown => (isObject(input) ? input[key] : undefined)
    const [inA, inB] = [a.map(field), b.map(field)]
    const isConstant = (values: unknown[]): boolean => new Set(values.map(fingerprint)).size === 1
    if (isConstant(inA) && isConstant(inB)) return isConstant([inA[0], inB[0]]) ? [] : [[key]]
    return fieldsSetApart(inA, inB).map((inner) => [key, ...inner])
  })
}

function without(input: unknown, [key = '', ...rest]: string[]): unknown {
  return isObject(input) ? { ...input, [key]: rest.length > 0 ? without(input[key], rest) : undefined } : input
}
