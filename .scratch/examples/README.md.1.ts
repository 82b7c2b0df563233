





import { agent, exec, retryUntil, z } from 'stepbook'
import { repo } from 'stepbook/tools'

export const input = z.object({ ticket: z.string() })

export default function fixBug({ ticket }: z.infer<typeof input>) {
  return retryUntil('fix', {
    attempts: 3,
    action: (feedback) => agent('patch', { prompt: `${ticket}\n${feedback ?? ''}`, tools: [repo.read, repo.edit] }),
    check: async () => {
      const tests = await exec('test', ['node', '--test'], { sandbox: true })
      return { pass: tests.exitCode === 0, feedback: tests.stdout }
    },
  })
}
