import fs from 'node:fs'
import path from 'node:path'
import { readJournal } from 'stepbook'
import { commitAll } from '../research/support.js'
import { needs } from './programs.js'
import { flowOf, project } from './project.js'
import { GATE, stepIds } from './remote.js'
import { renter } from './renter.js'
import { ROOMY, until } from './run.js'

export const needsBox = () => needs('/usr/sbin/sshd', 'git')
export const HANDOFF = ['handoff', '--envelope', 'envelope.json', '--id', 'a']
export const RENT = [...HANDOFF, '--spawn', 'a100', '--max-hours', '2']

/** A renter whose project writes an artifact, and then waits until the test opens its gate. */
export async function rentedProject(t, envelope = {}) {
  const me = await renter(t)
  const [gate, arrived] = ['gate', 'arrived'].map((name) => path.join(me.home, name))
  const body = `
    await step('train', () => fs.writeFileSync('model.bin', 'weights'))
    await step('wait', (_, { signal }) => (fs.writeFileSync('${arrived}', ''), gate('${gate}', signal)))
    return { hasKey: 'LAMBDA_API_KEY' in process.env }`
  const files = { 'flow.ts': flowOf(body, GATE), '.gitignore': 'model.bin\n' }
  const p = project(t, { ...files, 'envelope.json': { ...ROOMY, artifacts: ['model.bin'], ...envelope } })
  commitAll(p.cwd)
  const start = (args) => me.start(args, { cwd: p.cwd })
  const records = () => readJournal(path.join(p.cwd, '.stepbook/runs/a'))
  return {
    ...me,
    project: p,
    start,
    remote: (args) => start(args).done,
    open: () => fs.writeFileSync(gate, ''),
    handoffs: async () => (await records()).filter(({ type }) => type === 'handoff'),
    /** Starts a command, and returns it once the run waits at the gate. */
    async running(args) {
      const client = start(args)
      await until(() => fs.existsSync(arrived) || client.child.exitCode)
      if (client.child.exitCode) throw new Error(client.output.stderr)
      return client
    },
    /** How the run ended, the steps and artifact that are home, and what is still billing. */
    async outcome() {
      const all = await records()
      const { status } = all.findLast(({ type }) => type === 'end')
      return [
        status,
        stepIds(all),
        all.at(-1).target,
        p.read('.stepbook/runs/a/artifacts/model.bin'),
        me.cloud.billing(),
      ]
    },
  }
}

export const COMPLETED = ['completed', ['train', 'wait'], null, 'weights', []]
export const STOPPED = ['interrupted', ['train'], null, 'weights', []]
