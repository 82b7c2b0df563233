import { user } from 'stepbook/tools'
import t from 'tap'
import { toolRun } from '../support/tools.js'

t.test("the model's question makes the run wait, and the answer is the tool's result", async (t) => {
  const run = toolRun(t, [[user.ask, { question: 'Which port?' }]])
  const { status, waiting } = await run.run(run.flow, { model: run.model })
  t.match({ status, waiting }, { status: 'waiting', waiting: [{ kind: 'question', message: 'Which port?' }] })
  const { spend } = await run.resume(run.flow, { answers: { [waiting[0].id]: 'The usual.' } })
  t.same([await run.results(), spend.tool_calls], [['The usual.'], 1])
})
