import t from 'tap'
import { mapSteps, repeatUntil } from 'stepbook'
import { ListProgress } from '#lib/cli/list-progress.js'
import { resumeRun } from '#lib/run/lifecycle/resume.js'
import { harness } from '../support/run.js'

t.test("a list's item count continues after a crash, and a loop's iterations are not counted", async (t) => {
  const h = harness(t)
  const flow = async () => {
    await mapSteps('list', ['a', 'b', 'c', 'x'.repeat(400_000)], (item) => item.length, { concurrency: 1 })
    await repeatUntil('again', { times: 2, state: [1, 2], action: (state) => state, until: () => false })
  }
  await h.run(flow)
  await h.crashAfter(({ type, id }) => type === 'step' && id === 'list/1')

  let listProgress
  const seen = []
  const onRecord = (record) => seen.push([listProgress.note(record), listProgress.headline])
  await resumeRun(
    flow,
    { id: 'test', dir: h.dir, onRecord },
    { onOpen: (run) => (listProgress = new ListProgress(run)) },
  )
  t.strictSame(
    seen.filter(([tally]) => tally),
    [
      ['3/4 done', 'list 3/4 done'],
      ['4/4 done', 'list 4/4 done'],
    ],
  )
  t.equal(listProgress.headline, undefined)
})
