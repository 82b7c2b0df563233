import { agent, ModelError, step, StepbookError } from 'stepbook'
import t from 'tap'
import { harness, untilAborted } from '../support/run.js'

class Overloaded extends ModelError {
  name = 'Overloaded'
}

t.test("an error is of Stepbook's class in a flow's catch, on the first run and on a replay", async (t) => {
  const h = harness(t)
  const failing = (Class) => {
    const generate = () => Promise.reject(new Class('busy', 'Busy.', { transient: false, billed: false }))
    return agent('ask', { prompt: 'Go.', model: { name: 'test:busy', generate } })
  }
  const describe = (error) => [
    error.name,
    error instanceof ModelError,
    error instanceof StepbookError,
    error.failure?.billed,
  ]
  const flow = async () => [
    await failing(ModelError).catch(describe),
    await failing(Overloaded).catch(describe),
    await step('slow', untilAborted, { timeoutSeconds: 0.001 }).catch(describe),
  ]
  const expected = [
    ['ModelError', true, true, false],
    ['Overloaded', true, true, false],
    ['TimeoutError', false, true, undefined],
  ]
  t.strictSame((await h.run(flow)).output, expected)
  await h.crashAfter()
  t.strictSame((await h.resume(flow)).output, expected)
})
