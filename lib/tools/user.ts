import { z } from 'zod'
import { builtInTool } from '../agent/index.js'
import { ask } from '../steps/index.js'

/** Lets the model ask a person a question. With no terminal, the run ends as `waiting` for the answer. */
export const user = {
  ask: builtInTool({
    name: 'user.ask',
    description: 'Ask the user a question, and wait for the answer.',
    input: z.object({ question: z.string().min(1) }),
    timeoutSeconds: Infinity,
    run: ({ question }) => ask('question', question, { schema: z.string() }),
  }),
}
