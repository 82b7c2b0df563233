import path from 'node:path'
import { shellWord } from '../formats/phrases.js'
import { displayPath } from './format.js'
import { command } from './flags.js'
import { printResult } from './screen.js'
import { program, row } from './summary.js'

export const initCommand = command({
  command: 'init [folder]',
  describe: 'Write a first flow, with its envelope, a script and a test',
  builder: (yargs) => yargs.positional('folder', { type: 'string', default: '.', describe: 'Where to write them' }),

  async handler({ folder }) {
    const files = (await import('../setup/index.js')).init(folder)
    const inFolder = (name: string): string => shellWord(displayPath(path.resolve(folder, name)))
    const envelope = `--envelope ${inFolder('envelope.json')}`
    printResult([
      `Wrote in ${path.resolve(folder)}: ${files.join(', ')}.`,
      row('run', `${program()} ${envelope}`),
      row('live', `${program()} ${envelope} --model PROVIDER:ID`),
      row('rehearse', `${program()} rehearse ${envelope}`),
      row('test', `node --test ${inFolder('flow.test.mjs')}`),
    ])
  },
})
