import { generate, z } from 'stepbook'

export const input = z.object({ question: z.string() })

export default async function oneCall({ question }: z.infer<typeof input>): Promise<string> {
  const { text } = await generate('answer', { prompt: question })
  return text
}
