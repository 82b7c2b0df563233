import { z } from 'stepbook'
import { metrics } from 'stepbook/research'
import t from 'tap'
import { readResult } from '#lib/research/contract/result.js'
import { bootstrap, mean, noiseOf } from '#lib/research/statistics.js'
import { scratch } from '../support/run.js'

const score = (metric, labels, predictions) =>
  metric.score(labels.map((label, index) => ({ label, prediction: predictions[index] })))
const near = (t, found, wanted, within = 1e-9) => t.ok(Math.abs(found - wanted) < within, `${found} is near ${wanted}`)

t.test('accuracy counts equal classes, however a number is spelled', async (t) => {
  t.equal(score(metrics.accuracy, ['cat', 'dog', '7', '1'], ['cat', 'cat', '7.0', '0']), 0.5)
})

t.test('log loss is the mean surprise, and stays finite for a certain mistake', async (t) => {
  near(t, score(metrics.logLoss, [1, 0], [0.5, 0.5]), Math.LN2)
  near(t, score(metrics.logLoss, [1, 0, 0], [0.5, 0.75, 0.875]), 2 * Math.LN2)
  near(t, score(metrics.logLoss, [0], [1]), 15 * Math.LN10)
})

t.test('multi-class log loss takes the probability at the position of the label', async (t) => {
  const metric = metrics.multiClassLogLoss(['b', 7, 'a'])
  near(
    t,
    score(
      metric,
      ['a', '7.0'],
      [
        [0.25, 0.25, 0.5],
        [0.5, 0.125, 0.375],
      ],
    ),
    2 * Math.LN2,
  )
  near(t, score(metric, ['b'], [[0.505, 0.505, 0]]), Math.LN2)
  t.same(
    ['7.0', 'c'].map((label) => metric.label.safeParse(label).success),
    [true, false],
  )
  for (const classes of [['a'], [1, '1.0'], undefined]) {
    t.throws(() => metrics.multiClassLogLoss(classes), { code: 'bad_option' })
  }
})

t.test('a vector is read from a JSON list in a cell, and checked', async (t) => {
  const schema = z.array(z.object({ prediction: metrics.multiClassLogLoss([0, 1]).prediction }))
  const read = (cell) =>
    readResult(scratch(t, { 'a.csv': `row_id,prediction\n0,"${cell}"\n` }), { file: 'a.csv', schema })
  t.strictSame(await read('[0.99, 1e-02]'), { ok: true, value: [{ prediction: [0.99, 0.01] }] })
  for (const [cell, code] of [
    ['[nan, 1]', 'not_finite'],
    ['[2, -1]', 'out_of_range'],
    ['[1, 1]', 'malformed'],
    ['[1]', 'malformed'],
    ['[0.5 0.5]', 'malformed'],
  ]) {
    t.match(await read(cell), { violation: { code, message: /line 2/ } }, cell)
  }
})

t.test('right predictions get the perfect score', async (t) => {
  for (const metric of [metrics.accuracy, metrics.logLoss, metrics.rmse, metrics.auc]) {
    near(t, score(metric, [0, 1], [0, 1]), metric.perfect)
  }
  const metric = metrics.multiClassLogLoss(['a', 'b'])
  near(t, score(metric, ['b'], [[0, 1]]), metric.perfect)
})

t.test('RMSE is the root of the mean square', async (t) => {
  t.equal(score(metrics.rmse, [0, 10], [1, 3]), 5)
})

t.test('AUC is the share of pairs in the right order, with a tie as a half', async (t) => {
  t.equal(score(metrics.auc, [0, 1, 0, 1], [0.2, 0.3, 0.6, 0.9]), 3 / 4)
  t.equal(score(metrics.auc, [0, 1, 0, 1, 0], [0.5, 0.5, 0.1, 0.9, 0.9]), 4 / 6)
  t.equal(score(metrics.auc, [1, 0], [0.1, 0.9]), 0)
})

t.test('the interval is as theory has it, and is wider for rows that come in groups', async (t) => {
  const flips = Array.from({ length: 400 }, (_, index) => index % 2)
  const [low, high] = await bootstrap(
    flips.map((flip) => [flip]),
    mean,
  )
  near(t, low, 0.5 - 1.96 * 0.025, 0.006)
  near(t, high, 0.5 + 1.96 * 0.025, 0.006)
  const [lower] = await bootstrap(
    flips.slice(0, 100).map((flip) => Array(4).fill(flip)),
    mean,
  )
  near(t, lower, 0.5 - 1.96 * 0.05, 0.015)
})

t.test('the gain that counts allows for how few seeds it was measured from', async (t) => {
  near(t, noiseOf([1, 2, 3]), 4.303 * Math.SQRT2)
  t.equal(noiseOf([4, 4]), 0)
})
