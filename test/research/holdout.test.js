import { hash } from 'node:crypto'
import fs from 'node:fs'
import path from 'node:path'
import { agent, readJournal } from 'stepbook'
import { repo } from 'stepbook/tools'
import t from 'tap'
import { forkRun } from '#lib/run/lifecycle/fork.js'
import { loadRun } from '#lib/run/store/loaded-run.js'
import { needs } from '../support/programs.js'
import { ROOMY, scratch, until } from '../support/run.js'
import { climbing, cutAt, predicting, SANDBOXED, UNTRIED } from './climbing.js'
import { csv, experimentsIn, implementing, TOOLS, trying, write } from './support.js'

const fork = async (c, id, from) => forkRun(await loadRun(c.folder), c.flow, { id, from, dir: c.dir, model: c.model })

t.test('on pure noise validation climbs, while the headline stays at chance', needs('git'), async (t) => {
  const coin = (x) => hash('sha256', `coin ${x}`, 'buffer')[0] % 2
  const files = { 'data.csv': csv('x,y', 400, (x) => [x, coin(x)]), 'predict.sh': 'predict() { y=0; }' }
  // The proposer learns nothing but the scores: each experiment flips its guess for one more of the 8 validation rows.
  const flips = []
  const flipping = (row) => [
    (request) => {
      if (JSON.stringify(request.messages).includes(`Flip ${row - 1} (kept`)) flips.push(row - 1)
      return trying(`Flip ${row}`)[0]
    },
    () => implementing(predicting(`case $((row_id % 8)) in ${[...flips, row].join('|')}) y=1 ;; *) y=0 ;; esac`))[0],
    'Done.',
  ]
  const turns = Array.from({ length: 5 }, (_, row) => flipping(row))
  const c = climbing(t, { files, turns, split: { validation: 0.02, test: 0.8, stratum: 'y' } })
  const { baseline, best, holdout } = (await c.run()).output

  t.equal(baseline.score, 0.5)
  t.ok(best.score >= 0.7, `validation reached ${best.score}`)
  t.ok(holdout.interval[0] < 0.5 && 0.5 < holdout.interval[1], `chance is within ${holdout.interval}`)
  t.equal(holdout.gap, best.score - holdout.score)
  t.equal(c.report().match(/class="headline">([\d.]+)</)[1], String(Number(holdout.score.toPrecision(4))))
})

/** A climb whose experiments look the labels up, first in the source and then in the run's folder. */
function cheating(t, sandbox) {
  /** The command lists `KEY:LABEL`, one a line. */
  const lookUp = (title, key, command) => {
    const [proposal, , done] = trying(title)
    const body = `case $known in *" ${key}:1 "*) y=1 ;; *" ${key}:0 "*) y=0 ;; esac`
    return [proposal, () => implementing(predicting(body, `known=" $(echo $(${command()})) "`))[0], done]
  }
  const labels = () => `${c.folder}/splits/*/validation.labels.json`
  const turns = [
    lookUp('Source', '$x', () => `tr , : < ${c.workspace}/data.csv`),
    lookUp('Split', '$((row_id + 1))', () => `grep -o 'label":".' ${labels()} | cut -c 9 | grep -n .`),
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

t.test(
  'a fork in another workspace hides the data in both, and keeps its own split',
  needs('git', 'bwrap'),
  async (t) => {
    const other = scratch(t)
    const lookUp = (where) => predicting('y=$(grep "^$x," $source | cut -d, -f2)', `source=${where}/data.csv`)
    const turns = [
      trying('First', cutAt(20)),
      () => trying('There')[0],
      () => implementing(lookUp(c.workspace))[0],
      'Done.',
      trying('Here', lookUp(other)),
    ]
    const c = climbing(t, { turns, options: { experiments: 3 } })
    const envelope = { ...ROOMY, allowed_tools: TOOLS, sandbox: { mode: 'required', read: [c.workspace, other] } }
    const stop = new AbortController()
    await c.run({
      envelope,
      signal: stop.signal,
      onRecord: ({ type, name }) => type === 'step' && name === 'propose' && stop.abort(),
    })
    fs.cpSync(c.workspace, other, { recursive: true, filter: (file) => !file.endsWith('.stepbook') })

    const options = { id: 'a', from: 'experiment', dir: c.dir, model: c.model, workspace: other }
    const { output } = await forkRun(await loadRun(c.folder), c.flow, options)
    const experiments = experimentsIn(await readJournal(path.join(c.dir, 'runs/a')))
    t.same([experiments.map(({ status }) => status), output.holdout.protected], [['kept', 'failed', 'failed'], true])
    t.same(fs.readdirSync(path.join(c.dir, 'runs/a/splits')), fs.readdirSync(path.join(c.folder, 'splits')))
  },
)

t.test('a late jump, and a diff that loads a public data set, are doubted', needs('git'), async (t) => {
  const turns = [20, 30, 40].map((cut) => trying(`At ${cut}`, cutAt(cut)))
  const files = { 'data.csv': csv('x,y', 1000, (x) => [x % 200, Number(x % 200 >= 100)]) }
  const c = climbing(t, { files, turns: [...turns, trying('Jump', cutAt(98, '# load_iris()'))] })
  const { doubts } = (await c.run()).output
  t.match(doubts.slice(-2), [{ code: 'outside_data', message: /Experiment 4.*load_iris/ }, { code: 'sudden_jump' }])
})

t.test('with no sandbox the same code can, and the result and the report say so', needs('git'), async (t) => {
  const c = cheating(t, { mode: 'off' })
  t.equal((await c.run()).output.holdout.protected, false)
  t.same(
    (await c.experiments()).map(({ score }) => score),
    [1, 1],
  )
  t.match(c.report(), 'The holdout was not protected')
})

t.test('no agent is shown the test rows, and a fork that scores them again is flagged', needs('git'), async (t) => {
  const c = climbing(t, {
    turns: [trying('Best', { name: 'repo.list', input: { path: 'stepbook-data' } }, cutAt(100))],
  })
  t.same((await c.run()).output.holdout.scoredBefore, [])
  t.same((await c.step('tune/climb/experiment/implement/repo.list')).output.match(/\w+\.csv/g), [
    'train.csv',
    'validation.csv',
  ])

  t.same((await fork(c, 'a', 'holdout')).output.holdout.scoredBefore, ['test'])
  const { output } = await fork(c, 'b', 'experiment')
  t.same([output.holdout.scoredBefore, output.best.branch], [['a', 'test'], 'stepbook/b/tune'])
  t.match(c.report(output.report), 'scored before, in run a, test')
})

t.test('a winner that breaks on the test set gets no headline', needs('git'), async (t) => {
  const files = { 'predict.sh': cutAt(100, '[ $split != test ] || oops').input.content }
  const c = climbing(t, { files, options: UNTRIED })
  t.match((await c.run()).error, { code: 'holdout_failed', message: /oops: .*not found/ })
  t.match(c.report(), /Not scored.*oops: .*not found/)
})

t.test('a self-reported score is called that, has no interval, and is flagged in a fork', needs('git'), async (t) => {
  const reporting = (score) => write('train.sh', `echo '{"score": ${score}}' > eval_results.json`)
  const c = climbing(t, {
    files: { 'train.sh': reporting(9).input.content },
    turns: [trying('Impossible', reporting(-1)), trying('Lower', reporting('-0.0'))],
    options: { score: { selfReported: 'loss', direction: 'minimize', range: [0, 100] } },
  })
  t.match((await c.run()).output.holdout, { score: 0, interval: null, selfReported: true, protected: false })
  t.match(await c.experiments(), [{ status: 'failed', reason: /"score" is -1/ }, { status: 'kept' }])
  t.match(c.report(), 'These scores are self-reported')
  t.same((await fork(c, 'a', 'holdout')).output.holdout.scoredBefore, ['test'])
})

t.test('a lucky seed is not kept, though the baseline had no randomness to measure', needs('git'), async (t) => {
  const withOffset = (offset) => cutAt(`70 + (seed + ${offset}) % 5 * 3`)
  const c = climbing(t, {
    turns: [trying('Real', withOffset(4)), trying('Seed', withOffset(1))],
    options: { minGain: { seeds: 3 } },
  })
  t.equal((await c.run()).output.baseline.minGain, 0)
  t.match(await c.experiments(), [{ status: 'kept' }, { status: 'reverted', reason: /It gained .* under the/ }])
})

t.test('a training that was cut off gains nothing from the checkpoint that it left', needs('git'), async (t) => {
  const waiting = path.join(scratch(t), 'waiting')
  const trainer = `if [ -e checkpoint ]; then cut=100; else cut=5; fi
    : > checkpoint
    [ -e ${waiting} ] || { : > ${waiting}; sleep 600; }`
  const c = climbing(t, { turns: [trying('Checkpoints', cutAt('cut', trainer))] })
  const stop = new AbortController()
  const running = c.run({ signal: stop.signal })
  await until(() => fs.existsSync(waiting))
  stop.abort()
  await running
  await c.resume()
  t.match(await c.experiments(), [{ status: 'reverted' }])
})

t.test(
  'tools outside the climb, few groups and duplicates are each said to weaken the result',
  needs('git'),
  async (t) => {
    const peek = [
      { agent: 'peek', calls: [{ name: 'repo.read', input: { path: 'data.csv' } }] },
      { agent: 'peek', text: 'Seen.' },
    ]
    const files = { 'data.csv': csv('x,y,site', 200, (row) => [row % 2, row % 2, row % 5]) }
    const c = climbing(t, { turns: [peek], files, envelope: SANDBOXED, split: { group: 'site' }, options: UNTRIED })
    const flow = () => agent('peek', { prompt: 'Look.', tools: [repo.read] }).then(c.flow)
    const { holdout } = (await c.start(flow)).output
    t.same([holdout.protected, holdout.interval], [false, null])
    t.match(c.report(), /outside the climb.*too few rows or groups.*200 rows have a duplicate in another set/)
  },
)
