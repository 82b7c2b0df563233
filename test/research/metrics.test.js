import { metrics } from 'stepbook/research'
import t from 'tap'
import { bootstrap, mean, noiseOf } from '#lib/research/statistics.js'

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
