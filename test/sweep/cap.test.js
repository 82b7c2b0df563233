import t from 'tap'
import { modelServer } from '../support/model-server.js'
import { planFor } from '../support/prune.js'
import { ROOMY, until, writeFiles } from '../support/run.js'
import { linesOf, statusesOf, SWEEP, sweepOf } from '../support/sweep.js'

const IN_PROCESS = [...SWEEP, '--in-process']
const PAY = "await step('pay', () => note(input), { reserve: { usd: 1 } })"
const spentBy = ({ json }) => json.reduce((total, { spend }) => total + (spend?.usd ?? 0), 0)

t.test('a cap that is reached stops the sweep, and a higher one continues it', async (t) => {
  const server = await modelServer(t, {
    protocol: 'chat',
    reply: () => ({ text: 'hi', usage: { input: 5, output: 100 } }),
  })
  // Each call costs $1.
  const envelope = { ...ROOMY, model: server.model, prices: { test: { input: 0, output: 10_000 } } }
  const body = "await stepbook.generate('ask', { prompt: 'hi', maxOutputTokens: 100 })"
  const p = sweepOf(t, body, { 'in.ndjson': linesOf(...Array(12).keys()), 'envelope.json': envelope })
  const sweep = (...flags) => p.cli([...IN_PROCESS, '--base-url', server.url, ...flags])

  const first = await sweep('--max-usd', '3')
  t.match(first, { code: 3, stderr: /cap +\$3.00 in all.*at worst \$3.00.*higher --max-usd/s })
  t.notMatch(first.stderr, '--override')
  t.same([server.tally.rounds, spentBy(first)], [3, 3])
  t.same(new Set(statusesOf(first)), new Set(['completed', 'aborted', 'pending']))

  t.match(await sweep(), { code: 2, stderr: /has run with --max-usd 3/ }, 'a forgotten flag does not lift it')
  t.equal((await sweep('--max-usd', '3')).code, 3)
  t.equal(server.tally.rounds, 3)

  const raised = await sweep('--max-usd', '12')
  t.match(raised, { code: 0, stderr: /\$12.00 in all, with \$9.00 left/ })
  t.notMatch(raised.stderr, 'another envelope')
  t.same([server.tally.rounds, spentBy(raised)], [12, 12])

  await (await planFor({ dir: `${p.cwd}/.stepbook` })).remove()
  t.match(await sweep(), { code: 2, stderr: /has run with --max-usd 12/ }, 'nor does pruning its runs')
})

t.test('a reply that the cap has cut short is not a result', async (t) => {
  const envelope = { ...ROOMY, model: 'scripted:s.json', prices: { 'scripted:s.json': { input: 0, output: 10_000 } } }
  const script = [{ text: 'hi', repeat: true, usage: { input_tokens: 1, output_tokens: 100 } }]
  const body = "return (await stepbook.generate('ask', { prompt: 'hi', maxOutputTokens: 100 })).stop"
  const p = sweepOf(t, body, { 'in.ndjson': linesOf(1), 'envelope.json': envelope, 's.json': script })
  t.match(await p.cli([...IN_PROCESS, '--max-usd', '0.5']), { code: 3, json: [{ status: 'aborted' }] })
  t.match(await p.cli([...IN_PROCESS, '--max-usd', '2']), { code: 0, json: [{ output: 'end', spend: { usd: 1.5 } }] })
})

t.test('what was reserved at a kill still counts', async (t) => {
  const body = `await step('pay', async () => { note(input); while (!has('go')) await wait(10) }, { reserve: { usd: 1 } })`
  const p = sweepOf(t, body, { 'in.ndjson': linesOf(1, 2) })
  const { child, done } = p.start([...IN_PROCESS, '--max-usd', '3'])
  await until(() => p.noted().length === 2)
  child.kill('SIGKILL')
  await done

  p.put('go')
  const again = await p.cli([...IN_PROCESS, '--max-usd', '3'])
  t.same([again.code, statusesOf(again).sort(), p.noted().length], [3, ['aborted', 'completed'], 3])
})

t.test('a cap that is added later counts the earlier spend, and holds over separate processes', async (t) => {
  const body = `${PAY}; await step('check', () => { if (input === 2 && !has('fixed')) throw new Error('no') }); ${PAY}`
  const p = sweepOf(t, body, { 'in.ndjson': linesOf(1, 2) })
  t.equal(spentBy(await p.cli(SWEEP)), 3)

  p.put('fixed')
  const capped = await p.cli([...SWEEP, '--max-usd', '3'])
  t.same([capped.code, statusesOf(capped), p.noted().length], [3, ['completed', 'aborted'], 3])
  const raised = await p.cli([...SWEEP, '--max-usd', '4'])
  t.same([raised.code, spentBy(raised), p.noted()], [0, 4, ['1', '1', '2', '2']])
})

t.test("a higher cap does not continue a run that the envelope's own caps aborted", async (t) => {
  const p = sweepOf(t, `${PAY}; ${PAY}`, { 'in.ndjson': linesOf(1, 2), 'envelope.json': { ...ROOMY, max_usd: 1 } })
  const first = await p.cli([...IN_PROCESS, '--max-usd', '5', '--jobs', '1'])
  t.same(statusesOf(first), ['aborted', 'aborted'])
  t.same((await p.cli([...IN_PROCESS, '--max-usd', '9'])).json, first.json)
})

t.test('a cap that cannot be held is refused', async (t) => {
  const p = sweepOf(t, '', { 'in.ndjson': linesOf(1) })
  const server = await modelServer(t, { protocol: 'chat', reply: [] })
  const unpriced = await p.cli([...SWEEP, '--max-usd', '1', '--model', server.model, '--base-url', server.url])
  t.match(unpriced, { code: 2, stderr: /price of local:test is unknown/ })
  writeFiles(p.cwd, { 'envelope.json': { ...ROOMY, shared_budget: { name: 'team', max_usd: 5 } } })
  t.match(await p.cli([...SWEEP, '--max-usd', '1']), { code: 2, stderr: /shared budget "team"/ })
  t.notOk(p.has('.stepbook'))
})
