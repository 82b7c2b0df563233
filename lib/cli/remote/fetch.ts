import fs from 'node:fs'
import path from 'node:path'
import { refsOf } from '../../git/index.js'
import { DEFAULT_DIR, journalOf, runFolder } from '../../run/index.js'
import { nearby } from '../figures.js'
import { command, dirFlag, text } from '../flags.js'
import { printJson, Screen, type Line } from '../screen.js'
import { row } from '../summary.js'
import { newestRunArgument, standingLines } from './standing.js'
import { remoteOptions } from './terminal.js'

export const fetchCommand = command({
  command: 'fetch [run]',
  describe: "Copy a run's journal, logs, artifacts and commits here. One that has stopped comes home",
  builder: (yargs) =>
    yargs.positional('run', newestRunArgument).options({
      override: text('override', 'Why the run must come home, though it is running or its machine is lost'),
      ...dirFlag,
    }),

  async handler({ run, dir, override }) {
    const { fetchRun } = await import('../../remote/fetch.js')
    const standing = await fetchRun(run, { ...remoteOptions({ dir }), override })
    new Screen().print(...standingLines(standing, dir), ...fetchedLines(standing.id, dir))
    printJson(standing)
  },
})

export function fetchedLines(id: string, dir = DEFAULT_DIR): Line[] {
  const folder = path.resolve(runFolder(dir, id))
  const artifacts = path.join(folder, 'artifacts')
  return [
    row('journal', nearby(journalOf(folder))),
    ...(fs.existsSync(artifacts) ? [row('files', nearby(artifacts))] : []),
    row('commits', `${refsOf(id)}/head`),
  ]
}
