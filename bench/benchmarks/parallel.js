import { interleave } from '../harness/samples.js'
import { atLeast, measured, single } from '../harness/table.js'
import { STEPBOOK } from '../steps/contestants.js'

const steps = 1000

export const parallel = {
  title: '1,000 parallel steps',
  hasPeers: true,

  async measure(lab) {
    const inTurn = { ...STEPBOOK, label: 'Stepbook, sequential', mode: 'sequential' }
    const entrants = [inTurn, STEPBOOK, ...lab.peers]
    const sampleOf = await interleave(entrants, 5, (each) => lab.trial(each, { mode: each.mode ?? 'parallel', steps }))
    const timeOf = (entrant) => sampleOf(entrant, ({ ms }) => ms)
    return [
      ...entrants.map((each) => measured(`${each.label}, ms`, timeOf(each))),
      ...lab.absences,
      single('Stepbook: sequential ÷ parallel', timeOf(inTurn).median / timeOf(STEPBOOK).median, atLeast(4)),
    ]
  },
}
