import { interleave } from '../harness/samples.js'
import { atLeast, measured, single } from '../harness/table.js'
import { STEPBOOK } from '../steps/contestants.js'

const steps = 1000

export const parallel = {
  title: '1,000 parallel steps',
  hasPeers: true,

  async measure(lab) {
    const contestants = [STEPBOOK, ...lab.peers]
    const sampleOf = await interleave(contestants, 5, (each) => lab.trial(each, { mode: 'parallel', steps }))
    const timeOf = (contestant) => sampleOf(contestant, ({ ms }) => ms)
    const overOurs = (peer) => timeOf(peer).median / timeOf(STEPBOOK).median

    const rows = [...contestants.map((each) => measured(`${each.label}, ms`, timeOf(each))), ...lab.absences]
    if (lab.withPeers) rows.push(single('Fastest peer ÷ Stepbook', Math.min(...lab.peers.map(overOurs)), atLeast(10)))
    return rows
  },
}
