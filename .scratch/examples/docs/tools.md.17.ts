





import { agent, exec } from 'stepbook'
import { git, repo, shell } from 'stepbook/tools'

export default async function fix() {
  await agent('fix', { prompt: 'Make the tests pass.', tools: [repo.read, repo.edit, shell.exec, git.diff] })
  const tests = await exec('test', ['npm', 'test'], { sandbox: true, timeoutSeconds: 300 })
  return tests.exitCode === 0
}
