// An agent fixes a bug in a copy of a small project, and is sent back to work until the project's tests pass.
import { cp, writeFile } from 'node:fs/promises'
import path from 'node:path'
import { agent, exec, retryUntil, step, z, type StepContext } from 'stepbook'
import { repo } from 'stepbook/tools'

export const input = z.object({ ticket: z.string().default('median([10, 2, 9]) gives 2, and should give 9.') })

export default async function fixFailingTest({ ticket }: z.infer<typeof input>) {
  const copy = await step('copy-project', copyProject)

  const summary = await retryUntil('fix', {
    attempts: 3,
    workspace: copy,
    action: (feedback) =>
      agent('patch', {
        system: 'You fix bugs in a small JavaScript project. Leave its tests alone, and end with one sentence.',
        prompt: feedback ? `The tests still fail:\n${feedback}` : ticket,
        tools: [repo.search, repo.list, repo.read, repo.edit],
        thread: 'fixer',
      }),
    check: async () => {
      const tests = await exec('test', [process.execPath, '--test'], { sandbox: true, timeoutSeconds: 60 })
      return { pass: tests.exitCode === 0, feedback: tests.stdout }
    },
  })
  return { summary, copy }
}

/** Each run gets a copy of its own, in a folder that git ignores. */
async function copyProject(_input: null, { workspace, runId }: StepContext) {
  const copy = path.join('.scratch', runId)
  await cp(path.join(import.meta.dirname, 'project'), path.join(workspace, copy), { recursive: true })
  await writeFile(path.join(workspace, '.scratch', '.gitignore'), '*\n')
  return copy
}
