import { interleave } from '../harness/samples.js'
import { atMost, measured, single, under } from '../harness/table.js'
import { STEPBOOK } from '../steps/contestants.js'

const [SHORT, LONG] = [1000, 100_000]

export const scale = {
  title: '100,000 sequential steps',

  async measure(lab) {
    const sampleOf = await interleave([SHORT, LONG], 7, (steps) => lab.trial(STEPBOOK, { mode: 'sequential', steps }))
    const costAt = (steps) => sampleOf(steps, ({ ms }) => (ms * 1000) / steps)
    const peak = sampleOf(LONG, ({ peakBytes }) => peakBytes / 1e6)
    return [
      measured('µs a step, in a run of 1,000', costAt(SHORT)),
      measured('µs a step, in a run of 100,000', costAt(LONG)),
      single('Cost at 100,000 ÷ cost at 1,000', costAt(LONG).median / costAt(SHORT).median, atMost(1.2)),
      measured('Peak resident memory at 100,000, MB', peak, under(200)),
    ]
  },
}
