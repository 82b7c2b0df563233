import { interleave } from '../harness/samples.js'
import { atLeast, measured, single } from '../harness/table.js'
import { DBOS, STEPBOOK_ON_POSTGRES } from '../steps/contestants.js'
import { STEPS_A_RUN } from '../steps/work.js'

const JOBS = [
  { what: 'sequential steps a second', mode: 'sequential', steps: 2000, count: 2000 },
  { what: 'runs a second, 100 at once', mode: 'manyRuns', steps: 1000 * STEPS_A_RUN, count: 1000 },
]

export const postgres = {
  title: 'On one PostgreSQL server',
  hasPeers: true,

  async measure(lab) {
    if (!lab.hasPostgres) return [lab.withoutPostgres(STEPBOOK_ON_POSTGRES)]
    const contestants = [STEPBOOK_ON_POSTGRES, ...(lab.withPeers ? [DBOS] : [])]
    const rows = []
    for (const { what, count, ...job } of JOBS) {
      const sampleOf = await interleave(contestants, 5, (each) => lab.trial(each, job))
      const rates = contestants.map((each) => sampleOf(each, ({ ms }) => (count / ms) * 1000))
      rows.push(...contestants.map(({ label }, at) => measured(`${label}, ${what}`, rates[at])))
      if (lab.withPeers) rows.push(single('Stepbook ÷ DBOS', rates[0].median / rates[1].median, atLeast(1.5)))
    }
    return rows
  },
}
