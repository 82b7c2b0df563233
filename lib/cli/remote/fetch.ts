import fs from 'node:fs'
import path from 'node:path'
import { refsOf } from '../../git/index.js'
import { DEFAULT_DIR, journalOf, runFolder } from '../../run/index.js'
import { displayPath } from '../format.js'
import { command, dirFlag, text } from '../flags.js'
import { printJson, Screen, type Line } from '../screen.js'
import { row } from '../summary.js'
import { remoteOptions } from './options.js'
import { newestRunArgument, statusLines } from './status-lines.js'

export const fetchCommand = command({
  command: 'fetch [run]',
  describe: "Copy a run's journal, logs, artifacts and commits here. One that has stopped moves here",
  builder: (yargs) =>
    yargs.positional('run', newestRunArgument).options({
      override: text('override', 'Why the run must move here, though it is running or its machine is lost'),
      ...dirFlag,
    }),

  async handler({ run, dir, override }) {
    const { fetchRun } = await import('../../remote/index.js')
    const state = await fetchRun(run, { ...remoteOptions({ dir }), override })
    new Screen().print(...statusLines(state, dir), ...fetchedLines(state.id, dir))
    printJson(state)
  },
})

export function fetchedLines(id: string, dir = DEFAULT_DIR): Line[] {
  const folder = path.resolve(runFolder(dir, id))
  const artifacts = path.join(folder, 'artifacts')
  return [
    row('journal', displayPath(journalOf(folder))),
    ...(fs.existsSync(artifacts) ? [row('files', displayPath(artifacts))] : []),
    row('commits', `${refsOf(id)}/head`),
  ]
}
