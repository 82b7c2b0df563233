import { interleave } from '../harness/samples.js'
import { atLeast, measured, single } from '../harness/table.js'
import { ATOMIC_COMMIT, FLOOR, STEPBOOK } from '../steps/contestants.js'

// The shorter run is over before Node has finished compiling it, and the longer one shows the steady rate.
export const sequential = ofLength(1000, { overPeers: atLeast(3) })
export const longer = ofLength(10_000, { overAtomicCommit: atLeast(0.7) })

function ofLength(steps, { overAtomicCommit, overPeers }) {
  return {
    title: `${steps.toLocaleString('en')} sequential steps`,
    hasPeers: true,

    async measure(lab) {
      const contestants = [FLOOR, ATOMIC_COMMIT, STEPBOOK, ...lab.peers]
      const sampleOf = await interleave(contestants, 7, (each) => lab.trial(each, { mode: 'sequential', steps }))
      const rateOf = (contestant) => sampleOf(contestant, ({ ms }) => (steps / ms) * 1000)
      const lead = (other) => rateOf(STEPBOOK).median / rateOf(other).median

      const rows = contestants.map((each) => measured(`${each.label}, steps a second`, rateOf(each)))
      rows.push(...lab.absences, single('Stepbook ÷ bare atomic commit', lead(ATOMIC_COMMIT), overAtomicCommit))
      if (lab.withPeers) rows.push(single('Stepbook ÷ fastest peer', Math.min(...lab.peers.map(lead)), overPeers))
      return rows
    },
  }
}
