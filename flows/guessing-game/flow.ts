// Two agents play twenty questions, with fewer questions. Only the host is told the secret.
import { agent, repeatUntil, z } from 'stepbook'

export const input = z.object({ secret: z.string().default('an octopus'), questions: z.int().min(1).default(10) })

const verdict = z.object({ answer: z.enum(['yes', 'no', 'solved']) })

type Turn = { question: string } & z.infer<typeof verdict>

export default async function guessingGame({ secret, questions }: z.infer<typeof input>) {
  const { state, stoppedBy } = await repeatUntil<Turn[]>('game', {
    times: questions,
    state: [],
    async action(turns) {
      const question = await agent('guesser', {
        system: `Find a secret thing in ${questions} yes-or-no questions. Reply with one question and nothing else.`,
        prompt: turns.at(-1)?.answer ?? 'Begin.',
        thread: 'guesser',
      })
      const { answer } = await agent('host', {
        system: `The secret is ${secret}. Answer truthfully, and say "solved" only to a question that names it.`,
        prompt: question,
        output: verdict,
      })
      return [...turns, { question, answer }]
    },
    until: (turns) => turns.at(-1)?.answer === 'solved',
  })
  return { solved: stoppedBy === 'until', turns: state }
}
