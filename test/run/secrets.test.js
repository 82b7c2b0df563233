import fs from 'node:fs'
import { agent, exec, step } from 'stepbook'
import t from 'tap'
import { echoTool } from '../support/agents.js'
import { harness } from '../support/run.js'

const SECRET = 'correct-hörse-battery'
process.env.DEPLOY_PASSWORD = SECRET

t.test('a secret in a warning is masked', async (t) => {
  const h = harness(t)
  await h.run(() => step('a', (_, { warn }) => warn('odd', `It said ${SECRET}.`)))
  t.match(await h.records('warn'), [{ message: 'It said [masked DEPLOY_PASSWORD].' }])
  t.notMatch(fs.readFileSync(h.journal, 'utf8'), SECRET)
})

t.test('so is one in the bytes that a tool returns, which keep their type and their other bytes', async (t) => {
  const around = (text) => Buffer.concat([Buffer.of(0xff, 0), Buffer.from(text), Buffer.of(0xfe)])
  const turns = [{ calls: [{ name: 'test.echo', input: { text: '' } }] }, { text: 'done' }]
  const h = harness(t, { turns, envelope: { allowed_tools: ['test.echo'] } })
  const run = () => ({ buffer: around(SECRET), bytes: new Uint8Array(around(SECRET)) })
  await h.run(() => agent('a', { prompt: 'go', tools: [echoTool({ run })] }))
  const value = around('[masked DEPLOY_PASSWORD]').toString('base64')
  t.strictSame((await h.step('a/test.echo')).output, {
    buffer: { $stepbook: 'buffer', value },
    bytes: { $stepbook: 'bytes', value },
  })
})

t.test("a command's recorded input masks a word inside other words too, as older runs have it", async (t) => {
  const h = harness(t)
  await h.run(() => exec('a', ['echo', 'postgresql'], { env: { DB_PASSWORD: 'postgres' } }))
  t.match(await h.records('start'), [{ input: { argv: ['echo', '[masked DB_PASSWORD]ql'] } }])
  t.equal((await h.step('a')).output.stdout, 'postgresql\n')
})
