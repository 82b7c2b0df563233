import assert from 'node:assert/strict'
import { interleave } from '../harness/samples.js'
import { atLeast, atMost, measured, single, under } from '../harness/table.js'
import { STEPBOOK } from '../steps/contestants.js'

const FINISHED = 10_000
/** Enough that start-up is the lesser part, and a cost that grows faster than the journal would show. */
const MORE_FINISHED = 40_000
/** Lets a contestant that writes in the background finish doing so before the first kill. */
const SETTLE_MS = 500

export const resume = {
  title: 'Resume after a kill, from process start to the first new step',
  hasPeers: true,

  async measure(lab) {
    const ours = await killedRun(lab, STEPBOOK, FINISHED)
    const longer = await killedRun(lab, STEPBOOK, MORE_FINISHED)
    const theirs = []
    for (const peer of lab.peers) theirs.push(await killedRun(lab, peer, FINISHED))

    const runs = [ours, longer, ...theirs]
    const timeOf = await interleave(runs, 7, async (run) => (await run.resume()).processMs)
    const overOurs = (run) => timeOf(run).median / timeOf(ours).median

    const rows = runs.map((run) => measured(`${run.label}, ms`, timeOf(run)))
    rows.push(...lab.absences, single('Stepbook: 40,000 ÷ 10,000', overOurs(longer), atMost(MORE_FINISHED / FINISHED)))
    if (lab.withPeers) rows.push(single('Fastest peer ÷ Stepbook', Math.min(...theirs.map(overOurs)), atLeast(1.5)))
    return rows
  },
}

export const longResume = {
  title: 'Resuming a long run',

  async measure(lab) {
    const runs = [await killedRun(lab, STEPBOOK, 50_000), await killedRun(lab, STEPBOOK, 200_000)]
    const sampleOf = await interleave(runs, 5, (run) => run.resume({ watchesEventLoop: true }))
    return [
      measured(
        'Longest block of the event loop at 50,000 steps, ms',
        sampleOf(runs[0], (each) => each.longestBlockMs),
        under(100),
      ),
      measured(
        'Peak resident memory at 200,000 steps, MB',
        sampleOf(runs[1], ({ peakBytes }) => peakBytes / 1e6),
      ),
    ]
  },
}

/** A run that was killed after so many steps. Each resume is killed at the same step, so it can be resumed again. */
async function killedRun(lab, contestant, finished) {
  const store = await lab.newStore(contestant)
  const untilKilled = (mode, afterMs, more) =>
    lab.trial(contestant, { mode, steps: finished + 1, crash: { afterMs }, ...more }, { store, ending: 'SIGKILL' })
  const label = `${contestant.label}, ${finished.toLocaleString('en')} steps`

  const first = await untilKilled('sequential', SETTLE_MS)
  assert.equal(first.performed, finished, `${label}: each step must run once`)
  return {
    label,
    async resume(options) {
      const { performed, received, ...figures } = await untilKilled('resume', 0, options)
      assert.equal(performed, 0, `${label}: finished steps ran again`)
      assert.equal(received, contestant.keepsOnlyLatest ? 1 : finished, `${label}: results were lost`)
      return figures
    },
  }
}
