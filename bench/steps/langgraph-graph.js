import { Annotation, END, Send, START, StateGraph } from '@langchain/langgraph'
import { checkpointerIn, CONFIG } from './langgraph-settings.js'

export function open({ folder }, work) {
  const checkpointer = checkpointerIn(folder)

  // The state holds only the latest result. That is a graph's best case, since each checkpoint stores all of it.
  const loop = new StateGraph(Annotation.Root({ index: Annotation(), result: Annotation() }))
    .addNode('work', async ({ index, result }) => {
      if (index >= 0) work.receive(index, result)
      return { index: index + 1, result: await work.perform(index + 1) }
    })
    .addEdge(START, 'work')
    .addConditionalEdges('work', ({ index }) => (index + 1 < work.steps ? 'work' : END))
    .compile({ checkpointer })

  const gathered = Annotation({ reducer: (all, more) => all.concat(more), default: () => [] })
  const fan = new StateGraph(Annotation.Root({ results: gathered }))
    .addNode('work', async ({ index }) => ({ results: [{ index, result: await work.perform(index) }] }))
    .addConditionalEdges(START, () => work.indexes.map((index) => new Send('work', { index })))
    .compile({ checkpointer })

  const receive = ({ index, result }) => work.receive(index, result)
  return {
    sequential: () => loop.invoke({ index: -1 }, CONFIG).then(receive),
    parallel: () => fan.invoke({ results: [] }, CONFIG).then(({ results }) => results.forEach(receive)),
    resume: () => loop.invoke(null, CONFIG).then(receive),
  }
}
