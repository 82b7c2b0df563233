import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import t from 'tap'
import { commitAll } from '../research/support.js'
import { modelServer } from '../support/model-server.js'
import { needs } from '../support/programs.js'
import { flowOf } from '../support/project.js'
import { laptop, startBox } from '../support/remote.js'
import { ROOMY, scratch, writeFiles } from '../support/run.js'

await t.test('a handoff', needs('git', 'ssh-keygen'), async (t) => {
  const box = await startBox(t)
  const plain = { box: box.target }

  await t.test('takes the key of its model, and a fix that is made locally', async (t) => {
    const server = await modelServer(t, { protocol: 'anthropic', reply: [{ text: 'Hello.' }] })
    const body = `
      const said = await agent('greet', { prompt: 'Greet' })
      return step('check', () => [said, JSON.parse(fs.readFileSync('config', 'utf8'))])`
    const p = laptop(t, { 'flow.ts': flowOf(body), config: 'broken' }, plain, server.env)
    const args = ['--dir', '.', '--model', server.model, '--base-url', server.url]
    const ending = async () =>
      (await p.must(['remote', 'logs', '-f', '--json', '--dir', '.'])).stdout.trim().split('\n').at(-1)
    await p.handOff('fix', args)
    t.match(await ending(), '"status":"failed"')
    t.match((await p.handOff('fix', args)).stderr, 'already on box, so nothing is sent')
    await t.rejects(p.handOff('fix', [...args, '--set', 'other=input']), /run fix already exists/)

    writeFiles(p.cwd, { config: '"mended"' })
    await p.must(['remote', 'fetch', '--dir', '.'])
    await p.must(['remote', 'handoff', '--run', 'fix', '--target', 'box', '--dir', '.'])
    t.same(JSON.parse(await ending()).output, ['Hello.', 'mended'])
    t.same([server.tally.rounds, server.rejections], [1, []])
  })

  await t.test('sends a flow from another repository than its workspace', async (t) => {
    const p = laptop(t, { 'flow.ts': flowOf(`return step('read', () => fs.readFileSync('here', 'utf8'))`) }, plain)
    const other = scratch(t, { 'sub/here': 'in the other' })
    const args = ['--workspace', path.join(other, 'sub')]
    await t.rejects(p.handOff('d', args), /not in a repository/)
    commitAll(other)
    await p.handOff('d', args)
    t.equal((await p.ended('d')).output, 'in the other')
  })
})

await t.test(
  'a box with only a shell and git gets Node, and is checked for the rest',
  needs('git', 'ssh-keygen'),
  async (t) => {
    const bin = scratch(t)
    const link = (name) =>
      fs.symlinkSync(String(execFileSync('sh', ['-c', `command -v ${name}`])).trim(), path.join(bin, name))
    for (const name of ['sh', 'cat', 'mkdir', 'mv', 'rm', 'chmod', 'wc', 'uname']) link(name)
    const box = await startBox(t, { env: { PATH: bin } })
    const files = {
      'flow.ts': flowOf('return process.execPath'),
      'strict.json': { ...ROOMY, sandbox: { mode: 'required' } },
    }
    const p = laptop(t, files, { box: box.target })

    await t.rejects(p.handOff('f'), /gets this machine's[^]*has no git/)
    link('git')
    await t.rejects(p.handOff('f', ['--need-gpu']), /has no GPU.*nvidia-smi is not installed/)
    const strict = await p.cli(['remote', 'handoff', '--envelope', 'strict.json', '--target', 'box'])
    t.match(strict, { code: 2, stderr: /has no sandbox/ })
    t.match((await p.handOff('f')).stderr, /A command that asks for one will stop the run/)
    t.equal((await p.ended('f')).output, path.join(box.root, 'node/bin/node'))
  },
)
