// An agent with one tool and a typed answer, and a step that uses that answer.
import { agent, step, tool, z } from 'stepbook'

export const input = z.object({ question: z.string().default('How many words are in "to be or not to be"?') })

const countWords = tool({
  name: 'text.count',
  description: 'Count the words in a text.',
  input: z.object({ text: z.string() }),
  run: ({ text }) => text.split(/\s+/).filter(Boolean).length,
})

export default async function starter({ question }: z.infer<typeof input>) {
  const { words } = await agent('answer', {
    prompt: question,
    tools: [countWords],
    output: z.object({ words: z.int() }),
  })
  return step('report', words, (words) => `There are ${words} words.`)
}
