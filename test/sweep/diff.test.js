import fs from 'node:fs'
import path from 'node:path'
import t from 'tap'
import { storeFor } from '#lib/run/index.js'
import { compareSweeps } from '#lib/sweep/compare.js'
import { parsePath, pathsToScores, valueAt } from '#lib/sweep/output-path.js'
import { flowOf, project } from '../support/project.js'
import { writeFiles } from '../support/run.js'
import { linesOf, SWEEP } from '../support/sweep.js'

/** Each case returns what the environment has for its `n`, fails if that is nothing, and costs $0.25. */
const FLOW = flowOf(`await step('pay', () => {}, { reserve: { usd: 0.25 } })
  const output = JSON.parse(process.env.OUTPUTS)[input.n]
  if (output === undefined) throw new Error('no luck')
  return output`)

const p = project(t, { 'flow.ts': FLOW })
const store = await storeFor({ dir: path.join(p.cwd, '.stepbook') })

async function sweep(id, ns, outputs, ...flags) {
  writeFiles(p.cwd, { 'in.ndjson': linesOf(...ns.map((n) => ({ n }))) })
  const { json } = await p.cli([...SWEEP, '--in-process', '--id', id, ...flags], {
    env: { OUTPUTS: JSON.stringify(outputs) },
  })
  return json
}

const upTo = (count) => [...Array(count).keys()]
const scores = (...values) => values.map((score) => ({ score }))

t.test('cases are paired by input, and those that cannot be are listed with the cause', async (t) => {
  await sweep('old', upTo(8), scores(1, 2, 3, 4, 5, 6, 7, 8))
  const outputs = { ...scores(1, 4, 2), 4: {}, 5: { score: 'six' }, 7: { score: 8 }, 8: { score: 9 }, 9: { score: 9 } }
  const runs = await sweep('old-2', [9, 8, 7, 5, 4, 3, 2, 1, 0], outputs)
  fs.writeFileSync(path.join(store.dir, 'runs', runs[2].id, 'journal.ndjson'), 'oops\n')

  const { json } = await p.cli(['diff', 'old', 'old-2', '--path', 'score', '--json'])
  t.match(json, {
    sweeps: ['old', 'old-2'],
    cases: { a: 8, b: 9 },
    pairs: 3,
    mean: { a: 2, b: 7 / 3, difference: 1 / 3 },
    interval: [-1, 2],
    spend: { a: { usd: 2 }, b: { usd: 2 }, difference: { usd: 0 } },
  })
  t.same(
    json.changed.map(({ input, a, b, difference }) => [input.n, a.value, b.value, difference]),
    [
      [1, 2, 4, 2],
      [2, 3, 2, -1],
    ],
  )
  t.same(json.left_out.map(({ input, a, b }) => [input.n, a && a.value, b && (b.problem ?? b.value)]).sort(), [
    [3, 4, 'failed'],
    [4, 5, 'no_value'],
    [5, 6, 'not_a_number'],
    [6, 7, null],
    [7, 8, 'damaged'],
    [8, null, 9],
    [9, null, 9],
  ])

  const { code, stdout } = await p.cli(['diff', 'old', 'old-2', '--path', 'score'])
  t.equal(code, 0)
  t.match(stdout, /score +2 +2.333 +\+0.3333 +-1 to \+2\n.*1 went up, 1 went down and 1 stayed.*may be chance/s)
  t.match(
    stdout,
    /7 cases are left out of the means. In old: 2 not run.*\{"n":3\} +4 +failed: no luck.*cost +\$2.00 +\$2.00/s,
  )
})

t.test('booleans count as 1 and 0, and a field that --set changed does not prevent pairing', async (t) => {
  await sweep(
    'plain',
    upTo(40),
    upTo(40).map((n) => n < 10),
  )
  await sweep(
    'terse',
    upTo(40),
    upTo(40).map((n) => n < 30),
    '--set',
    'prompt.style=terse',
  )
  const { mean, interval, changed, ignored_fields, spend } = await compareSweeps(store, ['plain', 'terse'], '.')
  t.same([mean, ignored_fields, spend.b.usd], [{ a: 0.25, b: 0.75, difference: 0.5 }, ['prompt'], 10])
  t.match(changed, Array(20).fill({ a: { value: false }, b: { value: true }, difference: 1 }))
  // The normal approximation is 0.5 ± 1.96 × √(0.25 / 40).
  t.ok(Math.abs(interval[0] - 0.345) < 0.03 && Math.abs(interval[1] - 0.655) < 0.03, String(interval))
  t.match(
    (await p.cli(['diff', 'terse', 'plain', '--path', '.'])).stdout,
    /plain is lower, and the interval excludes 0\.\n.*without prompt/,
  )
})

t.test('repeats of one input pair off, and count as one input in the interval', async (t) => {
  await sweep('thrice', [0, 0, 0], scores(1))
  await sweep('twice', [0, 0], scores(3))
  t.match(await compareSweeps(store, ['thrice', 'twice'], 'score'), {
    pairs: 2,
    mean: { difference: 2 },
    interval: null,
    left_out: [{ a: { run: /-3$/ }, b: null }],
  })
})

t.test('with nothing to compare, the error says why', async (t) => {
  await sweep('broken', [1], {})
  const refusals = [
    [['old', 'olf'], 'score', { code: 'no_such_sweep', message: /Did you mean "old"/ }],
    [['old', 'old-2'], 'scor', { code: 'no_pairs', message: /Did you mean "score"/ }],
    [['old', 'broken'], 'score', { code: 'no_pairs', message: /no run of sweep broken has completed/ }],
    [['twice', 'broken'], 'score', { code: 'no_pairs', message: /no input in common/ }],
    [['old', 'old-2'], 'a..b', { code: 'bad_path' }],
  ]
  for (const [sweeps, at, error] of refusals) await t.rejects(compareSweeps(store, sweeps, at), error)
  t.match(await p.cli(['diff', 'plain', 'terse']), { code: 2, stderr: /plain is a sweep.*--path/ })
})

t.test('a path goes through objects and lists', async (t) => {
  const output = { checks: [{ passed: true }], 'f1.macro': 0.5, name: 'x' }
  const at = (text) => valueAt(output, parsePath(text))
  t.strictSame(
    ['checks[0].passed', '.checks.0.passed', '["f1.macro"]', 'checks.length', 'name.length', 'constructor', '.'].map(
      at,
    ),
    [true, true, 0.5, 1, undefined, undefined, output],
  )
  t.same(pathsToScores(output), ['checks[0].passed', '["f1.macro"]'])
  for (const bad of ['', 'a.', 'a[', 'a[x]', 'a[0]b']) t.throws(() => parsePath(bad), { code: 'bad_path' }, bad)
})
