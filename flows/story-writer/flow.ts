// A writer drafts a story and revises it, in one conversation, until an editor's typed verdict accepts it.
import { agent, retryUntil, z } from 'stepbook'

export const input = z.object({ premise: z.string().default('A lighthouse keeper gets a letter from the sea.') })

const verdict = z.object({ accept: z.boolean(), notes: z.string().describe('What to change, if anything') })

export default async function storyWriter({ premise }: z.infer<typeof input>) {
  const story = await retryUntil('story', {
    attempts: 3,
    action: (notes) =>
      agent('writer', {
        system: 'You write stories of under 150 words. Reply with the story alone.',
        prompt: notes ? `Revise it. The editor says: ${notes}` : premise,
        thread: 'writer',
      }),
    check: async (draft) => {
      const { accept, notes } = await agent('editor', {
        system: 'You edit very short stories. Accept one only if it keeps to its premise and has an ending.',
        prompt: `Premise: ${premise}\n\n${draft}`,
        output: verdict,
      })
      return { pass: accept, feedback: notes }
    },
  })
  return { story }
}
