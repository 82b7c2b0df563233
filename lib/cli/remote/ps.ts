import { formatSpend } from '../../envelope.js'
import { age } from '../../formats/numbers.js'
import type { RemoteRun } from '../../remote/index.js'
import { command, dirFlag, jsonFlag } from '../flags.js'
import { paint, printJson, printResult, Screen } from '../screen.js'
import { table, type Cell } from '../table.js'
import { remoteOptions } from './options.js'
import { remoteStatusCell } from './status-lines.js'

export const psCommand = command({
  command: 'ps',
  describe: 'Compare the runs on every target with those known here, and show what is billing',
  builder: (yargs) => yargs.options({ ...dirFlag, ...jsonFlag }),

  async handler({ dir, json }) {
    const { listBills, listRemote } = await import('../../remote/index.js')
    const { billLines } = await import('./bills.js')
    const options = remoteOptions({ dir })
    const [runs, billing] = await Promise.all([listRemote(options), listBills(options)])
    if (json) return printJson({ runs, billing })
    if (billing.length > 0) printResult([...billLines(billing), ''])
    const screen = new Screen()
    if (runs.length === 0) return screen.print('No target has a run.')
    printResult(table(['ID', 'TARGET', 'STATUS', 'STEP', 'SPEND', 'UPDATED', ''], runs.map(rowOf)))
    if (!runs.some(({ orphan }) => orphan)) return
    screen.print(
      'An orphan was sent from another folder, or has been replaced. Stop one with "remote kill ID --target NAME".',
    )
  },
})

function rowOf({ id, target, status, step, spend, updated_at, orphan }: RemoteRun): Cell[] {
  const note = orphan ? paint('yellow', 'orphan') : ''
  return [id, target, remoteStatusCell(status), step ?? '', formatSpend(spend), age(updated_at), note]
}
