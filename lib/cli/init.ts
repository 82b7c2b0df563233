import path from 'node:path'
import { shellWord } from '../formats/phrases.js'
import { displayPath } from './format.js'
import { command, text } from './flags.js'
import { printResult } from './screen.js'
import { program, row } from './summary.js'

/** What a template needs besides its envelope: a package, or arguments for its first run. */
const NEEDS = new Map<string, { install?: string; args?: string }>([
  ['coding-agent', { args: `--set task='WHAT TO DO' --set check='npm test'` }],
  ['hill-climb', { install: 'mnist' }],
  ['python-repo', { args: '--input @INPUT.json' }],
  ['support-desk', { args: '--park' }],
  ['tabular-competition', { args: '--set folder=DIR --set metric=accuracy' }],
])

export const initCommand = command({
  command: 'init [folder]',
  describe: 'Write a first flow, with its envelope, a script and a test',
  builder: (yargs) =>
    yargs
      .positional('folder', { type: 'string', default: '.', describe: 'Where to write them' })
      .option('template', text('template', 'The example to copy, such as coding-agent [default: starter]')),

  async handler({ folder, template = 'starter' }) {
    const files = (await import('../setup/index.js')).init(folder, template)
    const inFolder = (name: string): string => shellWord(displayPath(path.resolve(folder, name)))
    const { install, args } = NEEDS.get(template) ?? {}
    const flags = [`--envelope ${inFolder('envelope.json')}`, args].filter(Boolean).join(' ')
    const rows = {
      install: install && `npm install ${install}`,
      run: `${program()} ${flags}`,
      live: files.includes('script.json') && `${program()} ${flags} --model PROVIDER:ID`,
      serve: files.includes('server.ts') && `npx tsx ${inFolder('server.ts')}`,
      rehearse: !args && `${program()} rehearse ${flags}`,
      test: files.includes('flow.test.mjs') && `node --test ${inFolder('flow.test.mjs')}`,
    }
    printResult([
      `Wrote in ${path.resolve(folder)}: ${files.join(', ')}.`,
      ...Object.entries(rows).flatMap(([label, line]) => (line ? [row(label, line)] : [])),
    ])
  },
})
