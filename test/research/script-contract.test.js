import { z } from 'stepbook'
import { scriptContract } from 'stepbook/research'
import { assertResumable, testFlow } from 'stepbook/testkit'
import t from 'tap'

const envelope = { sandbox: { mode: 'preferred' } }
const JSON_RESULT = { file: 'out.json', schema: z.object({ score: z.number().min(0).max(1) }) }
const CSV_RESULT = { file: 'out.csv', schema: z.array(z.object({ id: z.string(), p: z.number().max(1) })) }

const contractFor = (more) =>
  scriptContract({
    scripts: { train: ['sh', 'train.sh'] },
    flags: { epochs: { about: 'How long to train.', value: 3 }, seed: { about: 'For all randomness.' } },
    result: JSON_RESULT,
    timeoutSeconds: 60,
    ...more,
  })

/** The workspace starts with a good result from an earlier run. */
const stage = (script, files) => ({ envelope, files: { 'train.sh': script, 'out.json': '{"score":1}', ...files } })
const outcomeOf = async (script, more, files) =>
  (await testFlow(() => contractFor(more).run('run', { seed: 7 }), stage(script, files))).output

t.test('the text and the run agree on the commands, the flags and the result', async (t) => {
  const scripts = { train: ['sh', 'train.sh'], evaluate: ['sh', 'evaluate.sh'] }
  const { text } = contractFor({ scripts })
  t.match(text, 'sh train.sh --epochs 3 --seed SEED\n    sh evaluate.sh --epochs 3 --seed SEED')
  t.match(text, /How long to train.*60 seconds.*`out.json`.*"minimum":0,"maximum":1/s)
  const files = { 'evaluate.sh': 'echo "{\\"score\\": $(cat model)$4}" > out.json' }
  t.same(await outcomeOf('echo "0.$2" > model', { scripts }, files), { ok: true, value: { score: 0.37 } })
})

t.test('the cells of a CSV result get the types of its schema', async (t) => {
  const { value } = await outcomeOf('printf "id,p\\n007,1e-1\\n" > out.csv', { result: CSV_RESULT })
  t.strictSame(value, [{ id: '007', p: 0.1 }])
})

for (const [what, script, code, message, more] of [
  [
    'a crash after a good result',
    'echo \'{"score":1}\' > out.json; echo Boom >&2; exit 3',
    'crash',
    /exited with 3.*Boom/s,
  ],
  ['a timeout', 'sleep 100', 'timeout', /limit of 0.2 s/, { timeoutSeconds: 0.2 }],
  ['leaving only a stale result', 'true', 'missing', /without writing out.json/],
  ['broken JSON', 'echo "{" > out.json', 'malformed', /out.json is not JSON/],
  ['a missing field', 'echo "{}" > out.json', 'malformed', /"score" is missing/],
  ["Python's NaN", 'echo \'{"score": NaN}\' > out.json', 'not_finite', /holds NaN/],
  ['a score out of range', 'echo \'{"score": 97}\' > out.json', 'out_of_range', /"score" is 97.*<=1/],
  ['a link for a result', 'echo \'{"score":1}\' > other; ln -s other out.json', 'malformed', /symbolic link/],
  ['nan in a row', 'printf "id,p\\na,0\\nb,nan\\n" > out.csv', 'not_finite', /line 3: "p"/, { result: CSV_RESULT }],
  ['a blank cell', 'printf "id,p\\na,\\n" > out.csv', 'malformed', /line 2: "p" is ''/, { result: CSV_RESULT }],
]) {
  t.test(`${what} is a violation that says so`, async (t) => {
    t.match(await outcomeOf(script, more), { ok: false, violation: { code, message } })
  })
}

t.test('a crash at any point neither loses a result nor lets a stale one count', async (t) => {
  for (const script of ['echo \'{"score":0.5}\' > out.json', 'true']) {
    t.ok(await assertResumable(() => contractFor().run('run', { seed: 7 }), stage(script)))
  }
})

t.test('a mistake in the definition or in the flags is an error', async (t) => {
  t.throws(() => contractFor({ result: { ...JSON_RESULT, file: '../out.json' } }), /inside the workspace/)
  t.throws(() => contractFor().run('run', {}), { code: 'bad_option', message: /"seed" has no value/ })
  t.throws(() => contractFor().run('run', { seed: 1, epochs: 9 }), /no flag "epochs" for run/)
})
