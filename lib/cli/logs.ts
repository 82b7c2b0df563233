import fs from 'node:fs'
import { journalOf } from '../run/folder.js'
import { locateRun } from '../run/recording.js'
import { readJournal } from '../run/read.js'
import type { JournalRecord } from '../run/records.js'
import { command, dirFlag, jsonFlag, runArgument } from './flags.js'
import { endLine, linesOf } from './record-lines.js'
import { printResult, Screen } from './screen.js'

export const logFlags = {
  verbose: { type: 'boolean', alias: 'v', describe: 'Also print inputs and outputs' },
  ...dirFlag,
  ...jsonFlag,
} as const

/** Prints records as lines for a person, or as NDJSON. */
export function printRecords(
  records: JournalRecord[],
  { json, verbose = false }: { json?: boolean; verbose?: boolean },
): void {
  printResult(
    records.flatMap((record) => {
      if (json) return JSON.stringify(record)
      return record.type === 'end' ? [endLine(record)] : linesOf(record, verbose)
    }),
  )
}

export const logsCommand = command({
  command: 'logs [run]',
  describe: "Print a run's records",
  builder: (yargs) =>
    yargs.positional('run', runArgument).options({
      follow: { type: 'boolean', alias: 'f', describe: 'Go on printing, across resumes, until the run has completed' },
      ...logFlags,
    }),

  async handler({ run, dir, follow: follows, json, verbose }) {
    const place = locateRun(run, dir)
    const print = (records: JournalRecord[]): void => printRecords(records, { json, verbose })
    const records = await readJournal(place)
    if (!follows) return print(records)

    process.stdout.on('error', () => process.exit())
    const real = fs.realpathSync(place)
    const { follow } = await import('../inspect/follow.js')
    for await (const batch of follow(fs.statSync(real).isDirectory() ? journalOf(real) : real)) {
      print(batch)
      const last = batch.at(-1)
      if (last?.type === 'end' && last.status !== 'completed')
        new Screen().print('Waiting for a resume. Ctrl-C stops following.')
    }
  },
})
