import assert from 'node:assert/strict'
import { resumeFlow, runFlow, step } from '../../dist/index.js'

const envelope = { max_rounds: 0, max_tool_calls: 0, max_input_tokens: 0, max_output_tokens: 0, allowed_tools: [] }

export function open({ folder, store }, work) {
  const run = { id: 'bench', dir: folder, store }
  const one = async (index) => work.receive(index, await step('work', index, work.perform))

  async function sequential(indexes = work.indexes) {
    for (const index of indexes) await one(index)
  }

  async function parallel() {
    await Promise.all(work.indexes.map(one))
  }

  return {
    sequential: () => runFlow(sequential, { ...run, envelope }).then(assertCompleted),
    parallel: () => runFlow(parallel, { ...run, envelope }).then(assertCompleted),
    manyRuns: () =>
      work.inManyRuns((input) => runFlow(sequential, { ...run, id: undefined, envelope, input }).then(assertCompleted)),
    resume: () => resumeFlow(sequential, run).then(assertCompleted),
  }
}

function assertCompleted({ status, reason }) {
  assert.equal(status, 'completed', reason)
}
