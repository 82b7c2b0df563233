import fs from 'node:fs'
import path from 'node:path'
import t from 'tap'
import { agent, exec, step, generate, receive, runTools, sendMessage } from 'stepbook'
import { repo } from 'stepbook/tools'
import { streamFileOf } from '#lib/metering/index.js'
import { Payload } from '#lib/remote/payload/index.js'
import { serve } from '#lib/viewer/server.js'
import { harness, ROOMY, until, untilAborted, writeFiles } from '../support/run.js'
import { setEnv } from '../support/tools.js'
import { clientOf } from '../support/viewer.js'

async function viewed(t, options) {
  const h = harness(t, options)
  const server = await serve({ dir: h.dir, port: 0 })
  t.teardown(server.close)
  return { ...h, viewer: clientOf(server.url) }
}

async function graphIn(t, viewer) {
  const events = await viewer.watch(t, 'test')
  return (await until(() => events.find(({ event }) => event === 'graph'))).data
}

const allowed_tools = ['repo.edit']
const edit = { name: 'repo.edit', input: { path: 'a.txt', old_text: 'one\ntwo\n', new_text: 'one\n2\n' } }
const editor = () => agent('fix', { system: 'Be brief.', prompt: 'Use digits.', tools: [repo.edit] })

t.test('the list is newest first, with caps, and follows the folder', async (t) => {
  const { viewer, dir, ...h } = await viewed(t)
  t.strictSame(await viewer.read('/api/runs'), { dir, runs: [] })
  t.notOk(fs.existsSync(dir), 'looking writes nothing')

  await h.run(() => step('a', () => 1), { id: 'first' })
  const running = h.run(() => step('hang', untilAborted))
  await until(async () => (await viewer.read('/api/runs')).runs[0].step === 'hang')
  t.hasStrict((await viewer.read('/api/runs')).runs, [
    { id: 'test', status: 'running', caps: { max_rounds: ROOMY.max_rounds } },
    { id: 'first', status: 'completed' },
  ])
  await viewer.post('/api/runs/test/interrupt')
  t.match(await running, { status: 'interrupted' }, 'a run that is part of a program is interrupted alone')
  fs.writeFileSync(path.join(dir, 'runs/first/journal.ndjson'), 'garbage\n')
  const { runs } = await viewer.read('/api/runs')
  t.strictSame(runs.map(({ status }) => status).sort(), ['damaged', 'interrupted'])
  t.match(await viewer.get('/api/runs/first'), { status: 409, body: { error: { code: 'damaged_journal' } } })
})

t.test('a stream sends the whole run, and then only what has changed', async (t) => {
  const { viewer, ...h } = await viewed(t)
  let release
  const running = h.run(async () => {
    await step('done', () => 'a result that no row needs')
    await step('slow', () => new Promise((resolve) => (release = resolve)))
  })
  await viewer.reaches('test', 'running', ({ step }) => step === 'slow')
  const events = await viewer.watch(t, 'test')
  const graph = await until(() => events.find(({ event }) => event === 'graph'))
  t.hasStrict(graph.data.states, [
    { name: 'done', current: false },
    { name: 'slow', current: true, open: 1 },
  ])

  release()
  await running
  await until(() => events.some(({ event, data }) => event === 'run' && data.status === 'completed'))
  const rows = events.flatMap(({ event, data }) => (event === 'rows' ? data : []))
  t.strictSame(
    rows.map(({ id, status }) => `${id} ${status}`),
    ['done completed', 'slow running', 'slow completed'],
  )
  t.notMatch(JSON.stringify(events), 'no row needs')

  await h.crashAfter(({ id }) => id === 'done')
  t.ok(await until(() => events.at(-1).event === 'closed'), 'it ends when the journal is another')
})

t.test('an agent reads as a conversation, with its edits as diffs', async (t) => {
  const turns = [{ reasoning: 'Two is a word.', calls: [edit] }, { text: 'Done.' }]
  const { viewer, ...h } = await viewed(t, { turns, envelope: { allowed_tools }, files: { 'a.txt': 'one\ntwo\n' } })
  await h.run(editor)
  const diff = { path: 'a.txt', lines: [' one', '-two', '+2'] }
  const { conversation } = await viewer.step('test', 'fix')
  t.hasStrict(conversation.turns, [
    { role: 'system', text: 'Be brief.' },
    { role: 'user', text: 'Use digits.' },
    { type: 'round', number: 1, step: 'fix/model', spend: (await h.step('fix/model')).spend },
    { role: 'reasoning', text: 'Two is a word.' },
    { type: 'call', step: 'fix/repo.edit', call: { name: 'repo.edit', diff }, result: 'Edited a.txt.' },
    { type: 'round', number: 2 },
    { role: 'assistant', text: 'Done.' },
  ])
  t.strictSame((await viewer.step('test', 'fix/model#2')).conversation.turns, conversation.turns.slice(5))
  t.strictSame((await viewer.step('test', 'fix/repo.edit')).diff, diff)
})

t.test("a write's diff is short, holds no secret, and claims only what is known", async (t) => {
  setEnv(t, { SHOP_TOKEN: 'first-half\nsecond-half' })
  const files = {
    secret: 'first-half\nsecond-half\n',
    long: 'a line of some length\n'.repeat(5000),
    same: 'new\n',
    binary: Buffer.from([0, 1]),
  }
  const calls = Object.keys(files).map((path) => ({ name: 'repo.write', input: { path, content: 'new\n' } }))
  const envelope = { allowed_tools: ['repo.write'] }
  const { viewer, ...h } = await viewed(t, { turns: [{ calls }, { text: 'Done.' }], envelope, files })
  await h.run(() => agent('fix', { prompt: 'Renew.', tools: [repo.write] }))
  const { turns } = (await viewer.step('test', 'fix', '&whole')).conversation
  const [secret, long, same, binary] = turns.flatMap(({ call }) => call?.diff ?? [])
  t.strictSame(secret.lines, ['-[masked SHOP_TOKEN]', '+new'])
  t.strictSame([long.lines.length, long.lines.at(-1)], [696, '… and 4,305 more lines deleted, 1 added'])
  t.hasStrict(same, { lines: [' new'], note: 'unchanged' })
  t.match(binary, { lines: [/^ new$/], note: /not recorded/ })
})

/** A model that streams these pieces, and ends its reply once the check passes. */
const streaming = (pieces, check) => ({
  name: 'test:streaming',
  async generate({ onDelta }) {
    for (const text of pieces) onDelta({ type: 'text', text })
    await until(check)
    return { parts: [{ type: 'text', text: pieces.join('') }], stop: 'end', usage: { inputTokens: 1, outputTokens: 1 } }
  },
})
const greet = () => generate('greet', { prompt: 'Hi.' })

t.test('a reply that a crash cut off is no part of the one that streams after it', async (t) => {
  const { viewer, ...h } = await viewed(t)
  await h.run(greet, { model: streaming(['Hello.'], () => true) })
  await h.crashAfter(({ type }) => type === 'start')
  writeFiles(h.folder, { [path.relative(h.folder, streamFileOf(h.folder, 'greet'))]: '{"type":"text","text":"Hel"}\n' })
  let seen
  const model = streaming(['Good ', 'day.'], async () => (seen = (await viewer.step('test', 'greet')).streamed?.[0]))
  await h.resume(greet, { model })
  t.strictSame(seen, { type: 'said', role: 'assistant', text: 'Good day.' })
})

t.test('a handoff does not carry the preview of a reply', async (t) => {
  const h = harness(t)
  let packed
  const pack = () =>
    new Payload({ id: 'test', folder: h.folder, workspace: h.workspace }, undefined, []).addFiles([], [])
  const model = streaming(['Hello.'], () => fs.existsSync(streamFileOf(h.folder, 'greet')) && (packed = pack()))
  await h.run(greet, { model })
  t.strictSame(packed, [])
})

t.test('a reply whose preview cannot be written still arrives, with a warning', async (t) => {
  const h = harness(t)
  const model = streaming(['Hello.'], async () => (await h.warnings()).includes('no_reply_preview'))
  const { output } = await h.run(() => step('block', () => writeFiles(h.folder, { replies: '' })).then(greet), {
    model,
  })
  t.equal(output.text, 'Hello.')
})

t.test('a damaged inbox is reported, and the run still shows', async (t) => {
  const { viewer, ...h } = await viewed(t)
  await h.run(() => receive('order', { timeoutSeconds: 9000 }), { park: true })
  writeFiles(h.folder, { [`inbox/${'1'.repeat(16)}-${'a'.repeat(16)}.json`]: 'garbage' })
  const events = await viewer.watch(t, 'test')
  t.match((await until(() => events.find(({ event }) => event === 'store'))).data, { fault: /cannot be read/ })
  t.hasStrict(events[0].data, [{ id: 'order', status: 'waiting', wakes_at: (await h.records('end'))[0].wakes_at }])
})

t.test('a damaged budget does not hide the inbox', async (t) => {
  const { viewer, dir, ...h } = await viewed(t, { envelope: { shared_budget: { name: 'team', max_usd: 10 } } })
  await h.run(() => step('buy', () => 1, { reserve: { usd: 1 } }).then(() => receive('order')), { park: true })
  await sendMessage('test', 'note', 'Ring first.', { dir })
  fs.appendFileSync(path.join(dir, 'shared-budgets/team/all.ndjson'), '{}\n')
  const events = await viewer.watch(t, 'test')
  const { data } = await until(() => events.find(({ event }) => event === 'store'))
  t.match(data, { fault: /not a record of a budget/, unread_names: ['note'] })
})

t.test("a loop of the user's, and a program behind the gateway, read as conversations too", async (t) => {
  const turns = [{ calls: [edit] }, { text: 'Done.' }, { text: 'Hello.', calls: [edit] }]
  const { viewer, ...h } = await viewed(t, { turns, envelope: { allowed_tools }, files: { 'a.txt': 'one\ntwo\n' } })
  const body = JSON.stringify({ model: 'any', messages: [{ role: 'user', content: 'Hi.' }] })
  const program = `const { OPENAI_BASE_URL: url, OPENAI_API_KEY: key } = process.env
    fetch(url + '/chat/completions', { method: 'POST', headers: { 'x-api-key': key }, body: process.argv[1] })`
  await h.run(async () => {
    const [messages, tools] = [[{ role: 'user', content: 'Use digits.' }], [repo.edit]]
    const { message, calls } = await generate('think', { messages, tools })
    await generate('think', { messages: [...messages, message, await runTools('act', calls, tools)], tools })
    await exec('program', [process.execPath, '-e', program, body], { gateway: true, sandbox: false })
  })
  t.hasStrict((await viewer.step('test', '')).conversation.turns, [
    { role: 'user', text: 'Use digits.' },
    { type: 'round', number: 1, step: 'think' },
    { type: 'call', step: 'act/repo.edit', result: 'Edited a.txt.' },
    { type: 'round', number: 2 },
    { role: 'assistant', text: 'Done.' },
  ])
  t.hasStrict((await viewer.step('test', 'program')).conversation.turns, [
    { role: 'user', text: 'Hi.' },
    { type: 'round', step: 'program/model' },
    { role: 'assistant', text: 'Hello.' },
    { type: 'call', call: { name: 'repo_edit' } },
  ])
})

t.test('an aborted run names its breach, and shows the call that never ran', async (t) => {
  const { viewer, ...h } = await viewed(t, {
    turns: [{ calls: [edit] }],
    envelope: { allowed_tools, max_tool_calls: 0 },
  })
  await h.run(editor)
  t.match(await viewer.read('/api/runs/test'), {
    status: 'aborted',
    reason: /^tool cap/,
    breach: { cap: 'max_tool_calls', limit: 0 },
    step: 'fix/repo.edit',
    recorded_step: /^fix$/,
  })
  t.hasStrict((await graphIn(t, viewer)).states, [{ name: 'fix', current: true }])
  const last = (await viewer.step('test', 'fix')).conversation.turns.at(-1)
  t.strictSame([last.call.name, last.step], ['repo.edit', undefined])
})

t.test('a step has its error with its stack and its earlier attempts, whatever its name', async (t) => {
  const { viewer, ...h } = await viewed(t)
  const fail = (_input, { attempt }) => Promise.reject(new RangeError(`try ${attempt}`))
  await h.run(() => step('..', () => step('a/b #1?', { n: 1n }, fail, { retries: 1 })))
  t.match(await viewer.step('test', '../a%2Fb %231?'), {
    status: 'failed',
    input: { value: { n: '1' } },
    error: { value: { name: 'RangeError', message: 'try 2', stack: /routes\.test\.js/ } },
    attempts: ['try 1'],
  })
  t.match(await viewer.step('test', ''), { kind: 'flow', error: { value: { message: 'try 2' } } })
  t.equal((await viewer.step('test', 'absent')).error.code, 'unknown_step')
})

t.test('a long value is cut until it is asked for, and a lost one spoils nothing else', async (t) => {
  const { viewer, ...h } = await viewed(t)
  await h.run(() => step('big', 'small', () => 'x'.repeat(400_000)))
  t.hasStrict(await viewer.step('test', 'big'), { output: { length: 400_000, value: undefined }, is_cut: true })
  t.equal((await viewer.step('test', 'big', '&whole')).output.value.length, 400_000)
  fs.rmSync(path.join(h.folder, 'values'), { recursive: true })
  t.match(await viewer.step('test', 'big'), { input: { value: 'small' }, output: { fault: /is damaged/ } })
})

t.test('a log is read from an offset or by its end, and never in the middle of a character', async (t) => {
  const { viewer, ...h } = await viewed(t)
  const { log } = (await h.run(() => exec('say', ['printf', 'one']))).output
  const read = (query = '') => viewer.read(`/api/runs/test/log?id=say${query}`)
  const euro = Buffer.from('€')
  fs.appendFileSync(log, euro.subarray(0, 2))
  t.strictSame(await read(), { text: 'one', from: 0, to: 3, size: 5 })
  fs.appendFileSync(log, euro.subarray(2))
  t.strictSame(await read('&from=3'), { text: '€', from: 3, to: 6, size: 6 })
  fs.appendFileSync(log, `${'x'.repeat(1_000_000)}end`)
  t.match(await read(), { text: /^x{200000,300000}end$/, to: 1_000_009 })
  t.equal((await read('&from=-1')).error.code, 'bad_request')
})

t.test('a graph of very many names stays small', async (t) => {
  const { viewer, ...h } = await viewed(t)
  await h.run(() => Promise.all(Array.from({ length: 100 }, (_, index) => step('x'.repeat(index + 1), () => 1))))
  const { states } = await graphIn(t, viewer)
  t.strictSame([states.length, states.at(-1).name, states.at(-1).count], [31, '(others)', 70])
})

t.test('a bad request is told what is wrong with it', async (t) => {
  const { viewer, ...h } = await viewed(t)
  await h.run(() => 1)
  const fault = async (route, body) => (await viewer.post(`/api/runs${route}`, body)).body.error
  t.match(await fault('/test/resume', '{'), { code: 'bad_request', message: /not JSON/ })
  t.match(await fault('/test/resume', { answer: {} }), { message: /Did you mean "answers"/ })
  t.match(await fault('/test/fork', {}), { message: /"from" is missing/ })
  t.match(await fault('/test/interrupt'), { code: 'not_running', message: /it is completed/ })
  t.match(await fault('/absent/resume'), { code: 'no_such_run' })
  t.match(await fault('/test/delete'), { code: 'no_such_route' })
})
