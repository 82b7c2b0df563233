import { totalSpend } from '../../inspect/tree.js'
import { Custody } from '../../run/custody.js'
import { History } from '../../run/history.js'
import type { Stay } from '../box/stay.js'

/** Says in the journal why no job will go on with a run, unless the run has come to an end of its own. */
export function recordEnd(stay: Stay, reason: string): Promise<void> {
  return Custody.of(stay.folder, (custody) => {
    const history = new History(custody.records)
    const { end } = history
    if (end && (end.status !== 'interrupted' || end.reason === reason)) return
    const { envelope_id } = stay.read().settings
    custody.append({
      type: 'end',
      status: 'interrupted',
      spend: totalSpend(history),
      envelope_id,
      reason,
      step: end?.step,
    })
  })
}
