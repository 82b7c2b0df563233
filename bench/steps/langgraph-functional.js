import { entrypoint, task } from '@langchain/langgraph'
import { checkpointerIn, CONFIG } from './langgraph-settings.js'

export function open({ folder }, work) {
  const checkpointer = checkpointerIn(folder)
  const perform = task('work', work.perform)
  const one = async (index) => work.receive(index, await perform(index))

  const sequential = entrypoint({ name: 'sequential', checkpointer }, async () => {
    for (const index of work.indexes) await one(index)
  })
  const parallel = entrypoint({ name: 'parallel', checkpointer }, async () => {
    await Promise.all(work.indexes.map(one))
  })

  return {
    sequential: () => sequential.invoke({}, CONFIG),
    parallel: () => parallel.invoke({}, CONFIG),
    resume: () => sequential.invoke(null, CONFIG),
  }
}
