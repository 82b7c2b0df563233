import { follow } from '../inspect/index.js'
import { once } from 'node:events'
import fs from 'node:fs'
import { isFinal, locateRun, readerOf, recordsOf, type JournalRecord } from '../run/index.js'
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
      follow: {
        type: 'boolean',
        alias: 'f',
        describe: 'Keep printing, across resumes, until the run has ended for good',
      },
      ...logFlags,
    }),

  async handler({ run, dir, follow: follows, json, verbose }) {
    const location = locateRun(run, dir)
    // `latest` may point at another run by the time that more is read.
    const reader = readerOf(fs.existsSync(location) ? fs.realpathSync(location) : location)
    process.stdout.on('error', () => process.exit())
    const batches = follows ? follow(reader) : recordsOf(reader)
    for await (const batch of batches) {
      printRecords(batch, { json, verbose })
      if (process.stdout.writableNeedDrain) await once(process.stdout, 'drain')
      const last = batch.at(-1)
      if (follows && last?.type === 'end' && !isFinal(last.status))
        new Screen().print('Waiting for a resume. Ctrl-C stops following.')
    }
  },
})
