import path from 'node:path'
import { BENCH } from '../harness/paths.js'
import { interleave } from '../harness/samples.js'
import { atMost, measured, single } from '../harness/table.js'

const [FEW, MANY] = [150, 1500]
const CONTESTANT = { trial: path.join(BENCH, 'growth/trial.js') }
const MODES = { waiting: 'agents that wait for reservations', threads: 'threads that go on after a resume' }

export const growth = {
  title: 'Ten times the agents',

  async measure(lab) {
    const rows = []
    for (const [mode, label] of Object.entries(MODES)) {
      const sampleOf = await interleave([FEW, MANY], 5, (agents) => lab.trial(CONTESTANT, { mode, agents }))
      const [few, many] = [FEW, MANY].map((agents) => sampleOf(agents, ({ cpuMs }) => cpuMs))
      rows.push(
        measured(`150 ${label}, ms of CPU`, few),
        measured(`1,500 ${label}, ms of CPU`, many),
        single('CPU for 1,500 ÷ CPU for 150', many.median / few.median, atMost(15)),
      )
    }
    return rows
  },
}
