// `stepbook wrap`, and the gateway of `exec`.
import fs from 'node:fs'
import path from 'node:path'
import t from 'tap'
import { exec } from 'stepbook'
import { assertInsideCaps, contentsOf, sdkServer } from '../support/gateway.js'
import { needs } from '../support/programs.js'
import { project } from '../support/project.js'
import { harness, ROOMY, until } from '../support/run.js'

/** Asks each prompt in `prompts.txt`, and prints the answers. */
const PROGRAM = `
import fs from 'node:fs'
const { OPENAI_BASE_URL: url, OPENAI_API_KEY: key } = process.env
export const post = (path, body, headers) =>
  fetch(url + path, { method: 'POST', headers: { authorization: 'Bearer ' + key, ...headers }, body: JSON.stringify(body) })
export async function ask(content, headers) {
  const response = await post('/chat/completions', { model: 'gpt-4o-mini', messages: [{ role: 'user', content }] }, headers)
  const body = await response.json()
  return body.choices?.[0].message.content ?? response.status + ' ' + body.error.code
}
export const prompts = () => fs.readFileSync('prompts.txt', 'utf8').split(' ');
`
const ASK_EACH = 'for (const prompt of prompts()) console.log(await ask(prompt))'
const echoing = ({ messages }) => ({ text: `re: ${messages[0].text}` })

async function setUp(t, main, { reply = echoing, envelope, prompts = 'a b c', routes } = {}) {
  const server = await sdkServer(t, 'chat', reply, { routes })
  const p = project(t, {
    'agent.mjs': PROGRAM + main,
    'prompts.txt': prompts,
    'envelope.json': { ...ROOMY, ...envelope },
  })
  const env = { ...server.env, OPENAI_BASE_URL: server.url }
  const args = (flags = []) => [
    'wrap',
    '--envelope',
    'envelope.json',
    ...flags,
    '--',
    'node',
    'agent.mjs',
    '--help',
    '007',
  ]
  return {
    ...p,
    server,
    env,
    args,
    wrap: (flags, options) => p.cli(args(flags), { env, ...options }),
    asked: () => server.requests.map(({ messages }) => messages[0].text),
    warnings: async () => (await p.records('warn')).map(({ code }) => code),
  }
}

t.test('a program gets its own arguments, input and output, a throwaway key, and its calls are steps', async (t) => {
  const p = await setUp(
    t,
    `console.log(process.argv.slice(2).join(), fs.readFileSync(0, 'utf8')); console.error(JSON.stringify(process.env)); ${ASK_EACH}`,
  )
  const { code, stdout, stderr } = await p.wrap([], { wrapper: ['sh', '-c', 'printf typed | "$@"', 'sh'] })
  t.same([code, stdout], [0, '--help,007 typed\nre: a\nre: b\nre: c\n'])
  t.match(stderr, '"OPENAI_API_KEY":"sk-stepbook-')
  t.notMatch(stderr, p.server.options.apiKey)
  t.notMatch(contentsOf(path.join(p.cwd, '.stepbook')), /test-key-for|sk-stepbook-/)
  t.same(
    (await p.records('step')).map(({ id }) => id),
    ['command/model', 'command/model#2', 'command/model#3', 'command'],
  )
  t.match((await p.cli(['show', p.journal, 'command'])).stdout, /assistant \(model#3\):\n {2}re: c/)
  t.has(await p.cli(['replay']), { code: 0 })
})

t.test('the gateway closes with its command', async (t) => {
  const { output } = await harness(t).run(async () => {
    const { stdout } = await exec('print', ['sh', '-c', 'printf $OPENAI_BASE_URL'], { gateway: true })
    return [stdout, process.getActiveResourcesInfo().filter((kind) => kind === 'TCPServerWrap')]
  })
  t.match(output[0], /^http:\/\/127\.0\.0\.1:\d+\/v1$/)
  t.same(output[1], [])
})

t.test(
  'it takes no other key, sends on no header that could redirect, and passes only free requests unmetered',
  async (t) => {
    const p = await setUp(
      t,
      `console.log(await ask('a', { authorization: 'Bearer test-key-for-openai' }))
     console.log(await ask('b', { 'openai-organization': 'other', 'x-forwarded-host': 'elsewhere' }))
     console.log((await post('/images/generations', { model: 'm' })).status)
     const get = (path) => fetch(url + path, { headers: { authorization: 'Bearer ' + key } })
     console.log((await get('/files')).status, await (await get('/models')).text())`,
      { routes: { '/v1/models': { data: [] } } },
    )
    t.equal((await p.wrap()).stdout, '401 bad_key\nre: b\n403\n403 {"data":[]}\n')
    t.same(p.asked(), ['b'])
    t.notMatch(Object.keys(p.server.requests[0].headers).join(), /organization|forwarded/)
    t.same(await p.warnings(), ['gateway_key_refused', 'request_refused', 'request_refused'])
  },
)

for (const sandbox of [false, true]) {
  t.test(
    `a breach ends the command's whole tree with exit 3${sandbox ? ', in the sandbox' : ''}`,
    sandbox ? needs('bwrap') : {},
    async (t) => {
      const child = `setInterval(() => require('fs').appendFileSync('beats', '.'), 5)`
      const main = `(await import('node:child_process')).spawn('node', ['-e', ${JSON.stringify(child)}], { detached: true, stdio: 'ignore' })
      while (!fs.existsSync('beats')) await new Promise((resolve) => setTimeout(resolve, 10))
      for (;;) await ask('more').catch(() => {})`
      const envelope = { ...ROOMY, max_rounds: 4 }
      const p = await setUp(t, main, { envelope })
      const { code, stderr } = await p.wrap(sandbox ? ['--sandbox'] : [])
      t.equal(code, 3)
      t.match(stderr, 'round cap: 4 spent and 1 more needed')
      assertInsideCaps(t, p.server, envelope, (await p.records('end'))[0].spend)
      const beats = p.read('beats')
      await p.cli(['ls'])
      t.equal(p.read('beats'), beats, 'its child has ended too')
    },
  )
}

t.test('with the network off, the gateway is all that a sandboxed program can reach', needs('bwrap'), async (t) => {
  const main = `${ASK_EACH}
    console.log(await fetch(fs.readFileSync('server.txt', 'utf8')).then(() => 'reached', () => 'unreachable'), process.send)`
  const p = await setUp(t, main, { envelope: { sandbox: { network: false } }, prompts: 'a' })
  fs.writeFileSync(path.join(p.cwd, 'server.txt'), `${p.server.url}/models`)
  t.has(await p.wrap(), { code: 0, stdout: 're: a\nunreachable undefined\n' })
  t.has((await p.records('step')).at(-1), { sandbox: 'bubblewrap' })
})

t.test(
  'a resume starts the program again, serves what matches, and goes live from the first request that does not',
  async (t) => {
    const main = `fs.appendFileSync('effects', '.'); ${ASK_EACH}; process.exitCode = fs.existsSync('fixed') ? 0 : 7`
    const p = await setUp(t, main)
    const { env } = p
    t.match(await p.wrap(), { code: 1, stderr: 'the command exited with 7' })
    t.has(await p.cli(['resume']), { code: 1, stdout: 're: a\nre: b\nre: c\n' }, 'which needs no key')
    t.same([p.asked(), await p.warnings()], [['a', 'b', 'c'], []])

    fs.writeFileSync(path.join(p.cwd, 'prompts.txt'), 'a B c')
    await p.cli(['resume'], { env })
    t.same([p.asked(), await p.warnings()], [['a', 'b', 'c', 'B', 'c'], ['request_changed']])

    fs.writeFileSync(path.join(p.cwd, 'fixed'), '')
    t.has(await p.cli(['resume'], { env }), { code: 0, stdout: 're: a\nre: B\nre: c\n' })
    t.same([p.asked().length, p.read('effects')], [5, '....'])
  },
)

t.test('a program that asks in parallel loses no finished reply to a request that is new', async (t) => {
  const main = `const [first, ...rest] = prompts(); if (fs.existsSync('again')) await ask(first); await Promise.all(rest.map((prompt) => ask(prompt))); process.exitCode = 1`
  let release
  const together = new Promise((resolve) => (release = resolve))
  const p = await setUp(t, main, {
    reply: async (request, index) => (index === 1 && release(), await together, echoing(request)),
  })
  await p.wrap()
  fs.writeFileSync(path.join(p.cwd, 'again'), '')
  await p.cli(['resume'], { env: p.env })
  t.same(p.asked().sort(), ['a', 'b', 'c'])
})

t.test('a kill of the runner leaves a run that resumes, and pays for no finished call twice', async (t) => {
  const p = await setUp(t, ASK_EACH, {
    reply: (request, index) => ({ ...echoing(request), delayMs: index === 2 ? 600_000 : 0 }),
  })
  const first = p.start(p.args(), { env: p.env })
  await until(() => p.server.tally.rounds === 3)
  first.child.kill('SIGKILL')
  await first.done
  t.has(await p.cli(['resume'], { env: p.env }), { code: 0, stdout: 're: a\nre: b\nre: c\n' })
  t.same(p.asked(), ['a', 'b', 'c', 'c'])
})

t.test("the run's model chooses the provider, and a script answers with no key or network", async (t) => {
  const p = await setUp(t, ASK_EACH, { prompts: 'a' })
  const flags = ['--model', 'openai:gpt-4o-mini', '--base-url', p.server.url]
  t.has(await p.wrap(flags, { env: p.server.env }), { stdout: 're: a\n' })
  fs.writeFileSync(path.join(p.cwd, 'script.json'), '[{ "text": "scripted" }]')
  t.has(await p.wrap(['--model', 'scripted:script.json'], { env: {} }), { code: 0, stdout: 'scripted\n' })
  t.equal(p.server.requests.length, 1)
})

t.test('Messages go to Anthropic, under its own key', async (t) => {
  const server = await sdkServer(t, 'anthropic', [{ text: 'Hello.' }])
  const program = `
    const headers = { 'x-api-key': process.env.ANTHROPIC_API_KEY, 'anthropic-version': '2023-06-01' }
    const body = JSON.stringify({ model: 'claude-sonnet-4-6', max_tokens: 50, stream: true, messages: [{ role: 'user', content: 'Hi' }] })
    fetch(process.env.ANTHROPIC_BASE_URL + '/v1/messages?beta=true', { method: 'POST', headers, body }).then((r) => r.text()).then(console.log)`
  const env = { ...server.env, ANTHROPIC_BASE_URL: server.url }
  const result = await project(t).cli(['wrap', '--envelope', 'envelope.json', '--', 'node', '-e', program], { env })
  t.match(result, { code: 0, stdout: /event: message_start[^]*event: message_stop/ })
  t.same([server.rejections, server.tally.rounds], [[], 1])
})

t.test('mistakes are refused with their cause', async (t) => {
  const p = await setUp(t, ASK_EACH)
  t.match(await p.cli(['wrap', '--envelope', 'envelope.json']), { code: 2, stderr: 'wrap needs a command' })
  t.match(await p.cli(['wrap', '--', 'true']), { code: 2, stderr: 'nothing runs without an envelope' })
  t.match(await p.cli(['wrap', '--envelope', 'envelope.json', '--', 'echo', p.env.OPENAI_API_KEY], { env: p.env }), {
    code: 2,
    stderr: 'holds a secret',
  })
  t.match(await p.wrap([], { env: { OPENAI_BASE_URL: p.server.url } }), { code: 2, stderr: 'Set OPENAI_API_KEY' })
  t.match(await p.cli(['wrap', '--envelope', 'envelope.json', '--', 'no-such-agent']), {
    code: 1,
    stderr: 'was not found',
  })
})
