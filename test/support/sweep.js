import fs from 'node:fs'
import path from 'node:path'
import { flowOf, project } from './project.js'
import { scratch, writeFiles } from './run.js'

export const SWEEP = ['sweep', '--envelope', 'envelope.json', '--inputs', 'in.ndjson']
export const linesOf = (...inputs) => inputs.map((input) => `${JSON.stringify(input)}\n`).join('')
export const statusesOf = ({ json }) => json.map(({ status }) => status)

/** A project whose flow can `note` a word in a file outside every workspace, and see what `has` been put there. */
export function sweepOf(t, body, files, topLevel = '') {
  const outside = scratch(t, { notes: '' })
  const preamble = `const outside = ${JSON.stringify(outside)}
    const note = (word) => fs.appendFileSync(outside + '/notes', word + '\\n')
    const has = (name) => fs.existsSync(outside + '/' + name)`
  const notes = path.join(outside, 'notes')
  return {
    ...project(t, { 'flow.ts': flowOf(body, `${preamble}\n${topLevel}`), ...files }),
    notes,
    noted: () => fs.readFileSync(notes, 'utf8').split('\n').filter(Boolean).sort(),
    put: (name) => writeFiles(outside, { [name]: '' }),
  }
}
