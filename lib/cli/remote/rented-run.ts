import { dollars } from '../../formats/figures.js'
import type { RentedRunOptions } from '../../remote/lambda/rented-run.js'
import { loadRun, locateRun, type HostOptions } from '../../run/index.js'
import { EXIT_CODES } from '../foreground.js'
import { linesOf } from '../record-lines.js'
import { printJson, Screen } from '../screen.js'
import { fetchedLines } from './fetch.js'
import { whileRenting } from './spawn.js'
import { standingLines } from './standing.js'

/** `remote handoff --spawn`. It stays with the run, and exits as the run would have here. */
export async function attendRented(options: RentedRunOptions, terminal: HostOptions, quiet = false): Promise<void> {
  const { runRented } = await import('../../remote/lambda/rented-run.js')
  const screen = new Screen()
  const shown: Partial<RentedRunOptions> = {
    onStart: ({ id, target, deadline }) =>
      screen.print(
        `Run ${id} is on ${target}, until ${deadline ?? 'it stops'} at most. Ctrl-C stops it and ends the machine. If ` +
          'this terminal is closed, it goes on, and the watchdog fetches it and ends the machine.',
      ),
    onRecord: (record) => screen.print(...(record.type === 'end' ? [] : linesOf(record, false))),
  }
  // What money is at stake is said even to those who want quiet.
  const onNote = (message: string): void => screen.print(message)

  await whileRenting(async (signal) => {
    const standing = await runRented({ ...options, ...(!quiet && shown), onNote, signal }, terminal)
    const { id, status } = standing
    const { history, settings, read } = await loadRun(locateRun(id, options.dir))
    const isCharged = settings.envelope.max_usd !== undefined
    const total = isCharged ? ` With it, the run has spent ${dollars(standing.spend.usd)}.` : ''
    screen.print(`The machine has ended, and is no longer billing.${total}`)
    if (!quiet || status !== 'completed') {
      screen.print(...standingLines(standing, options.dir), ...fetchedLines(id, options.dir))
    }
    printJson({ ...standing, ...(status === 'completed' && { output: read(history.end?.output) }) })
    process.exitCode = history.end?.status === status ? EXIT_CODES[history.end.status] : 1
  })
}
