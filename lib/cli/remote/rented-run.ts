import { dollars } from '../../formats/numbers.js'
import type { RentedRunOptions } from '../../remote/index.js'
import { loadRun, locateRun, type HostOptions } from '../../run/index.js'
import { EXIT_CODES } from '../foreground.js'
import { linesOf } from '../record-lines.js'
import { printJson, Screen } from '../screen.js'
import { fetchedLines } from './fetch.js'
import { whileRenting } from './spawn.js'
import { statusLines } from './status-lines.js'

/** `remote handoff --spawn`. It follows the run, and exits with the code that the run would have had here. */
export async function runRentedInForeground(
  options: RentedRunOptions,
  hostOptions: HostOptions,
  quiet = false,
): Promise<void> {
  const { runRented } = await import('../../remote/index.js')
  const screen = new Screen()
  const shown: Partial<RentedRunOptions> = {
    onStart: ({ id, target, deadline }) =>
      screen.print(
        `Run ${id} is on ${target}, until ${deadline ?? 'it stops'} at most. Ctrl-C stops it and ends the machine. If ` +
          'this terminal is closed, it continues, and the watchdog fetches it and ends the machine.',
      ),
    onRecord: (record) => screen.print(...(record.type === 'end' ? [] : linesOf(record, false))),
  }
  // Notes about money are printed even with --quiet.
  const onNote = (message: string): void => screen.print(message)

  await whileRenting(async (signal) => {
    const state = await runRented({ ...options, ...(!quiet && shown), onNote, signal }, hostOptions)
    const { id, status } = state
    const { history, settings, read } = await loadRun(locateRun(id, options.dir))
    const isCharged = settings.envelope.max_usd !== undefined
    const total = isCharged ? ` With it, the run has spent ${dollars(state.spend.usd)}.` : ''
    screen.print(`The machine has ended, and is no longer billing.${total}`)
    if (!quiet || status !== 'completed') {
      screen.print(...statusLines(state, options.dir), ...fetchedLines(id, options.dir))
    }
    printJson({ ...state, ...(status === 'completed' && { output: read(history.end?.output) }) })
    process.exitCode = history.end?.status === status ? EXIT_CODES[history.end.status] : 1
  })
}
