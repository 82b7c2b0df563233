// A coding agent for the repository that you run it in. It edits your working tree, and commits nothing.
import { agent, exec, retryUntil, z } from 'stepbook'
import { git, repo, shell } from 'stepbook/tools'

export const input = z.strictObject({
  task: z.string().describe('What to change'),
  check: z.string().optional().describe('A shell command that must then succeed, such as "npm test"'),
  attempts: z.int().positive().default(3),
})

const SYSTEM = `You are a careful software engineer, at work in an existing repository.
Read its README, any AGENTS.md and the code around your task before you change anything, and follow its conventions.
Make the smallest change that does the task, add a test where the project has tests, and run them.
Commands have no network. End with a short summary of what you changed, and of anything that you could not do.`

export default function codingAgent({ task, check, attempts }: z.infer<typeof input>) {
  return retryUntil('task', {
    attempts,
    action: (feedback) =>
      agent('code', {
        system: SYSTEM,
        prompt: feedback ?? task,
        tools: [
          repo.list,
          repo.search,
          repo.read,
          repo.edit,
          repo.write,
          repo.delete,
          git.status,
          git.diff,
          git.log,
          shell.exec,
        ],
        thread: 'task',
        maxRounds: 100,
      }),
    async check() {
      if (check === undefined) return { pass: true }
      const { exitCode, stdout, stderr } = await exec('check', ['sh', '-c', check], {
        sandbox: true,
        timeoutSeconds: 900,
      })
      return { pass: exitCode === 0, feedback: `"${check}" fails:\n${`${stdout}\n${stderr}`.slice(-8000)}` }
    },
  })
}
