import t from 'tap'
import { parseQueue } from '#lib/remote/backends/slurm/queue.js'
import { verdictOn } from '#lib/remote/backends/slurm/requeue.js'

/** The lines are in the form that Slurm 22.05 prints. */
const actionOn = (line, stop) =>
  verdictOn(parseQueue(`${line}\n`)[0], { isWarned: false, requeues: 0, maxRequeues: 2, ...stop })?.action

const RUNNING = '7|RUNNING|node1|0|N/A|None|'
const CANCELLED = '7|COMPLETING|node1|0|N/A|None|'

t.test('a job is requeued for its time limit or a preemption, unless Slurm has done so', async (t) => {
  t.equal(actionOn(RUNNING, { isWarned: true }), 'requeue')
  t.equal(actionOn('7|COMPLETING|node1|0|N/A|TimeLimit|'), 'requeue')
  t.equal(actionOn('7|COMPLETING|node1|0|2026-01-31T09:15:00|None|'), 'requeue')
  t.equal(actionOn('7_3|COMPLETING|node1|1|2026-01-31T09:15:00|None|'), 'wait')
})

t.test('a job that a person has cancelled stays so, even after a warning', async (t) => {
  t.equal(actionOn(CANCELLED), undefined)
  t.equal(actionOn(CANCELLED, { isWarned: true }), undefined)
  t.equal(actionOn(RUNNING), undefined)
})

t.test('requeues are bounded', async (t) => {
  t.equal(actionOn('7|RUNNING|node1|1|N/A|None|', { isWarned: true, requeues: 1 }), 'requeue')
  t.equal(actionOn('7|RUNNING|node1|2|N/A|None|', { isWarned: true, requeues: 2 }), 'give_up')
})
