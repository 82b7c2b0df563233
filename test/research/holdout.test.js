import { hash } from 'node:crypto'
import t from 'tap'
import { forkRun } from '#lib/run/fork.js'
import { readRecording } from '#lib/run/recording.js'
import { needs } from '../support/programs.js'
import { ROOMY } from '../support/run.js'
import { climbing, cutAt, jsonLines, predictor, TOOLS, trying } from './support.js'

t.jobs = 4
const GIT = needs('git')
const fork = async (c, id, from) =>
  forkRun(await readRecording(c.folder), c.flow, { id, from, dir: c.dir, model: c.model })

t.test('on pure noise validation climbs, while the headline stays at chance', GIT, async (t) => {
  const coin = (x) => hash('sha256', `coin ${x}`, 'buffer')[0] % 2
  const files = { 'data.jsonl': jsonLines(2000, (x) => ({ x, y: coin(x) })), 'predict.js': predictor('0') }
  // The proposer learns nothing but the scores: each experiment flips its guess for one more of the 16 validation rows.
  const flips = []
  const flipping = (row) => [
    (request) => {
      if (JSON.stringify(request.messages).includes(`Flip ${row - 1} (kept`)) flips.push(row - 1)
      return trying(`Flip ${row}`)[0]
    },
    () => trying('', predictor(`Number(${JSON.stringify([...flips, row])}.includes(row_id % 16))`))[1],
    'Done.',
  ]
  const turns = Array.from({ length: 12 }, (_, row) => flipping(row))
  const c = climbing(t, { files, turns, split: { validation: 0.008, test: 0.8, stratum: 'y' } })
  const { baseline, best, holdout } = (await c.run()).output

  t.equal(baseline.score, 0.5)
  t.ok(best.score >= 0.7, `validation reached ${best.score}`)
  t.ok(holdout.interval[0] < 0.5 && 0.5 < holdout.interval[1], `chance is within ${holdout.interval}`)
  t.equal(holdout.gap, best.score - holdout.score)
  t.equal(c.report().match(/class="headline">([\d.]+)</)[1], String(Number(holdout.score.toPrecision(4))))
})

/** A climb whose experiments look the labels up, first in the source and then in the run's folder. */
function cheating(t, sandbox) {
  const lookUp = (title, expression) => {
    const [proposal, , done] = trying(title)
    return [proposal, () => trying(title, predictor(expression()))[1], done]
  }
  const turns = [
    lookUp('Source', () => `JSON.parse(fs.readFileSync('${c.workspace}/data.jsonl', 'utf8').split('\\n')[x]).y`),
    lookUp('Split', () => {
      const folder = `'${c.folder}/splits/' + fs.readdirSync('${c.folder}/splits')[0]`
      return `JSON.parse(fs.readFileSync(${folder} + '/validation.labels.json'))[row_id].label`
    }),
  ]
  const c = climbing(t, { turns })
  // Even an envelope that shows the user's whole repository must not show the labels in it.
  const envelope = { ...ROOMY, allowed_tools: TOOLS, sandbox: { ...sandbox, read: [c.workspace] } }
  return { ...c, run: () => c.run({ envelope }) }
}

t.test('generated code cannot read the labels', needs('git', 'bwrap'), async (t) => {
  const c = cheating(t, { mode: 'required' })
  t.match((await c.run()).output, { best: { experiment: 0 }, holdout: { protected: true } })
  t.same(
    (await c.experiments()).map(({ status }) => status),
    ['failed', 'failed'],
  )
  t.notMatch(c.report(), 'not protected')
})

t.test('with no sandbox the same code can, and the result and the report say so', GIT, async (t) => {
  const c = cheating(t, { mode: 'off' })
  t.equal((await c.run()).output.holdout.protected, false)
  t.same(
    (await c.experiments()).map(({ score }) => score),
    [1, 1],
  )
  t.match(c.report(), 'The holdout was not protected')
})

t.test('no agent is shown the test rows, and a fork that scores them again is flagged', GIT, async (t) => {
  const c = climbing(t, {
    turns: [trying('Best', { name: 'repo.list', input: { path: 'stepbook-data' } }, cutAt(100))],
  })
  t.same((await c.run()).output.holdout.scoredBefore, [])
  t.same((await c.step('tune/climb/experiment/implement/repo.list')).output.match(/\w+\.jsonl/g), [
    'train.jsonl',
    'validation.jsonl',
  ])

  t.same((await fork(c, 'a', 'holdout')).output.holdout.scoredBefore, ['test'])
  const { output } = await fork(c, 'b', 'experiment')
  t.same([output.holdout.scoredBefore, output.best.branch], [['a', 'test'], 'stepbook/b/tune'])
  t.match(c.report(output.report), 'scored before, in run a, test')
})

t.test('a winner that breaks on the test set gets no headline', GIT, async (t) => {
  const c = climbing(t, {
    turns: [trying('Brittle', predictor("process.argv.includes('test') ? oops : Number(x >= 100)"))],
  })
  t.match((await c.run()).error, { code: 'holdout_failed', message: /oops is not defined/ })
  t.match(c.report(), /Not scored.*oops is not defined/)
})

t.test('a self-reported score is called that, has no interval, and is flagged in a fork', GIT, async (t) => {
  const reporting = (score) => `import fs from 'node:fs'; fs.writeFileSync('eval_results.json', '{"score": ${score}}')`
  const c = climbing(t, {
    files: { 'train.js': "import './predict.js'", 'predict.js': reporting(9) },
    turns: [trying('Impossible', reporting(-1)), trying('Lower', reporting('-0.0'))],
    options: { score: { selfReported: 'loss', direction: 'minimize', range: [0, 100] } },
  })
  t.match((await c.run()).output.holdout, { score: 0, interval: null, selfReported: true, protected: false })
  t.match(await c.experiments(), [{ status: 'failed', reason: /"score" is -1/ }, { status: 'kept' }])
  t.match(c.report(), 'These scores are self-reported')
  t.same((await fork(c, 'a', 'holdout')).output.holdout.scoredBefore, ['test'])
})

t.test('the report warns of duplicates that cross the sets', GIT, async (t) => {
  const files = { 'data.jsonl': jsonLines(200, (row) => ({ x: row % 2, y: row % 2 })) }
  const c = climbing(t, { files, options: { target: 0 } })
  await c.run()
  t.match(c.report(), '200 rows have a duplicate in another set')
})
