import path from 'node:path'
import t from 'tap'
import { maxSpendOf } from '#lib/sweep/max-spend.js'
import { planSweep } from '#lib/sweep/plan.js'
import { sweepRunStateOf } from '#lib/sweep/run-state.js'
import { flowOf } from '../support/project.js'
import { ROOMY, scratch, writeFiles } from '../support/run.js'

const cwd = scratch(t, {
  'envelope.json': ROOMY,
  'flow.ts': flowOf('return input', 'export const input = z.object({ n: z.number(), tag: z.string().optional() })'),
})

function plan(inputs, options = {}) {
  writeFiles(cwd, { 'in.ndjson': inputs })
  const [flow, envelope, dir] = ['flow.ts', 'envelope.json', '.stepbook'].map((name) => path.join(cwd, name))
  return planSweep({ flow, envelope, dir, inputs: path.join(cwd, 'in.ndjson'), sets: [], ...options })
}
const idsOf = async (...args) => (await plan(...args)).members.map((member) => member.plan.id)

t.test('an input keeps its id in a file that is reordered, extended or reformatted', async (t) => {
  const text = '{"n":1,"tag":"é"}\n{"n":2}\n'
  const [one, two] = await idsOf(text)
  t.match(await idsOf('{"n":3}\n{"n":2}\n{ "tag": "é", "n": 1.0 }'), [String, two, one])
  const saved = {
    'BOM and CRLF': `\uFEFF${text.replaceAll('\n', '\r\n')}`,
    'UTF-16': Buffer.from(`\uFEFF${text}`, 'utf16le'),
    'blank lines': `\n${text.replaceAll('\n', '\n \t\n')}`,
    'joined files': text.replace(/^(?=.)/gm, '\uFEFF'),
  }
  for (const [how, content] of Object.entries(saved)) t.same(await idsOf(content), [one, two], how)
  t.same(await idsOf('{"n":2}\n{"n":2}\n'), [two, `${two}-2`], 'a repeat is a run of its own')
  t.same(await idsOf('{"n":1}', { sets: [['tag', 'é']] }), [one], '--set is part of the input')
  t.match(await idsOf(text, { name: 'mine' }), [/^mine-\w{12}$/, /^mine-\w{12}$/])
})

t.test('every bad line is named', async (t) => {
  await t.rejects(plan('{"n":1}\n\n{"n":2,}\n{"n":"x"}\n'), {
    code: 'bad_inputs',
    message:
      /in.ndjson:3:7: JSON allows no trailing comma.*\n.*in.ndjson:4: the input does not fit.*No run was started/s,
  })
  await t.rejects(plan('x\n'.repeat(25)), { message: /:10:1: [^\n]*\n15 more of its lines/ })
  await t.rejects(plan('[\n{"n":1},\n{"n":2}\n]'), { message: /one JSON list.*jq -c/ })
  await t.rejects(plan('\n\n'), { message: /this is empty/ })
  await t.rejects(plan('{"n":1}', { name: '../up' }), { code: 'bad_id' })
})

t.test('the worst case is what all the runs have left, at the lesser of the price and max_usd', async (t) => {
  const caps = { ...ROOMY, max_rounds: 5, max_input_tokens: 1e6, max_output_tokens: 1e5 }
  const worst = async (more, spend) => {
    const options = { envelope: { ...caps, ...more }, model: 'local:m', baseUrl: 'http://127.0.0.1:1' }
    const [first, ...rest] = await Promise.all((await plan('{"n":1}\n{"n":2}', options)).members.map(sweepRunStateOf))
    return maxSpendOf([{ ...first, spend }, ...rest])
  }
  const prices = { m: { input: 2, output: 10 } }
  t.match(await worst({ prices }), { rounds: 10, input_tokens: 2e6, output_tokens: 2e5, usd: 6 })
  const spend = { rounds: 2, tool_calls: 0, input_tokens: 0, output_tokens: 0, usd: 0.25 }
  t.match(await worst({ prices, max_usd: 1 }, spend), { rounds: 8, usd: 1.75 })
  t.equal((await worst({})).usd, null)
})
