import fs from 'node:fs'
import { Refusal } from '../errors.js'
import { jsonIn, parseJson } from '../formats/json.js'
import { readText } from '../formats/text.js'
import { repeated, splitPair, text } from './flags.js'

export const inputFlags = {
  input: text('input', "The flow's input: JSON, or @FILE"),
  set: repeated('KEY=VALUE: one field of the input'),
}

/** Reads `--input`, from its file if it names one. The `--set` pairs stay text, for the flow's schema to convert. */
export async function readInput({
  input,
  set = [],
}: {
  input?: string
  set?: string[]
}): Promise<{ input: unknown; sets: [string, string][] }> {
  const sets = set.map((pair) => splitPair(pair, '--set KEY=VALUE'))
  if (input === undefined) return { input, sets }
  if (jsonIn(input) === undefined && fs.existsSync(input)) {
    throw new Refusal('usage', `--input takes JSON. To read it from that file, write --input @${input}`)
  }
  const file = input.startsWith('@') ? input.slice(1) : undefined
  return { input: parseJson(file === undefined ? input : await readText(file), file ?? '--input').value, sets }
}
