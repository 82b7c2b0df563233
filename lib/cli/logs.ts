import { follow } from '../inspect/index.js'
import { once } from 'node:events'
import fs from 'node:fs'
import {
  isFinal,
  isPath,
  locateRun,
  readerOf,
  recordsOf,
  storedRunId,
  storeFor,
  type JournalRecord,
  type StoreOptions,
} from '../run/index.js'
import { command, dirFlag, jsonFlag, runArgument, storeFlags } from './flags.js'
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
      ...storeFlags,
    }),

  async handler({ run, dir, store, follow: follows, json, verbose }) {
    const readMore = await openLog(run, { dir, store })
    process.stdout.on('error', () => process.exit())
    const batches = follows ? follow(readMore) : readMore()
    for await (const batch of batches) {
      printRecords(batch, { json, verbose })
      if (process.stdout.writableNeedDrain) await once(process.stdout, 'drain')
      const last = batch.at(-1)
      if (follows && last?.type === 'end' && !isFinal(last.status))
        new Screen().print('Waiting for a resume. Ctrl-C stops following.')
    }
  },
})

/** Returns a function that reads the records which it has not read yet. */
async function openLog(run: string | undefined, options: StoreOptions): Promise<() => AsyncIterable<JournalRecord[]>> {
  if (options.store === undefined || isPath(run)) {
    const location = locateRun(run, options.dir)
    // `latest` may point at another run by the time that more is read.
    const reader = readerOf(fs.existsSync(location) ? fs.realpathSync(location) : location)
    return () => recordsOf(reader)
  }
  const store = await storeFor(options)
  const id = await storedRunId(store, run)
  let seq = 0
  return async function* () {
    const records = await store.read(id, seq)
    seq += records.length
    yield records
  }
}
