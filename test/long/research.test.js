// Climbs on real scikit-learn, in the sandbox.
import fs from 'node:fs'
import path from 'node:path'
import { hillClimb, metrics, splitData } from 'stepbook/research'
import { scriptedModel } from 'stepbook/testkit'
import t from 'tap'
import {
  exportTable,
  INSTALL_EDITABLE,
  LOGISTIC,
  makeVenv,
  modelling,
  python,
  sklearnProject,
  STUMP,
} from '../research/sklearn.js'
import { climbing } from '../research/climbing.js'
import { commitAll, experimentsIn, TOOLS, trying } from '../research/support.js'
import { needs } from '../support/programs.js'
import { harness, ROOMY } from '../support/run.js'

async function climb(t, { makeData, baseline, changes, split, metric, options }) {
  const h = harness(t, {
    files: sklearnProject(baseline),
    envelope: { allowed_tools: TOOLS, sandbox: { mode: 'required' } },
  })
  commitAll(h.workspace)
  python(makeData, h.workspace)
  const model = scriptedModel(Object.entries(changes).flatMap(([title, body]) => trying(title, modelling(body))))
  const flow = async () =>
    hillClimb('tune', {
      goal: 'Predict the label.',
      contract: { scripts: { train: ['python3', 'train.py'] }, timeoutSeconds: 300 },
      score: { data: await splitData('split', split), metric },
      setup: makeVenv(),
      experiments: Object.keys(changes).length,
      minGain: 0,
      repairs: 0,
      ...options,
    })
  const { output, reason } = await h.run(flow, { model })
  t.equal(reason, undefined)
  const report = fs.readFileSync(output.report, 'utf8').replace(/\s+/g, ' ')
  return { ...output, report, model, experiments: experimentsIn(await h.records('step')), warnings: await h.warnings() }
}

const TABLE = {
  makeData: exportTable('breast_cancer', 'data/table.csv'),
  split: { file: 'data/table.csv', label: 'label', stratum: 'label' },
  metric: metrics.auc,
}

const series = (columns) => `import csv, os, numpy as np
day = np.arange(400)
units = 50 + 0.1 * day + 10 * np.sin(day * 2 * np.pi / 7) + np.random.default_rng(0).normal(0, 3, 400)
columns = {"date": np.datetime64("2024-01-01") + day, "f_day": day, "label": units, ${columns}}
os.mkdir("data")
csv.writer(open("data/sales.csv", "w")).writerows([list(columns), *zip(*columns.values())])`
const SERIES = {
  baseline: 'return np.full(len(rows), labels(train).mean())',
  split: { file: 'data/sales.csv', label: 'label', time: 'date', gap: '3 days' },
  metric: metrics.rmse,
}

const PROGRAMS = ['git', 'bwrap', 'mini']

t.test(
  "on a table, a noisy baseline is beaten, and scikit-learn's own copy of the data is hidden",
  needs(...PROGRAMS),
  async (t) => {
    const lookUp = `from sklearn.datasets import load_breast_cancer
    known = {tuple(x): y for x, y in zip(*load_breast_cancer(return_X_y=True))}
    return np.array([known[tuple(x)] for x in features(rows)])`
    const result = await climb(t, {
      ...TABLE,
      baseline: STUMP,
      changes: { 'Look up': lookUp, Logistic: LOGISTIC },
      options: { minGain: { seeds: 3 } },
    })
    t.match(result.experiments, [
      { status: 'failed', reason: /FileNotFoundError.*breast_cancer.csv/ },
      { status: 'kept' },
    ])
    t.ok(result.baseline.score + result.baseline.minGain > 1, 'no single training could have been kept')
    t.match(result.holdout, { protected: true, gain: { established: true } })
    t.same([result.doubts, result.warnings], [[], []])
    t.match(JSON.stringify(result.model.requests[0]), /Python 3\.\d+.*scikit-learn \d/)
  },
)

t.test(
  'on a time series, the rows stay in order, and an honest gain raises no doubt',
  needs(...PROGRAMS),
  async (t) => {
    const seasonal = `from sklearn.linear_model import Ridge
    assert (np.diff(features(train + rows)[:, 0]) > 0).all()
    expand = lambda x: np.c_[x, np.eye(7)[x[:, 0].astype(int) % 7]]
    return Ridge().fit(expand(features(train)), labels(train)).predict(expand(features(rows)))`
    const { holdout, doubts, warnings } = await climb(t, {
      ...SERIES,
      makeData: series(''),
      changes: { Seasonal: seasonal },
    })
    t.ok(holdout.score < 4 && holdout.gain.established, `its RMSE is ${holdout.score}`)
    t.same([doubts, warnings], [[], []])
  },
)

t.test(
  'a lag column is doubted in a warning, in the result and at the top of the report',
  needs(...PROGRAMS),
  async (t) => {
    const tomorrow = 'lag = features(rows)[:, 1]\nreturn np.r_[lag[1:], lag[-1]]'
    const { doubts, warnings, report } = await climb(t, {
      ...SERIES,
      makeData: series('"f_lag": np.roll(units, 1)'),
      changes: { Tomorrow: tomorrow },
    })
    t.match([doubts[0], warnings[0]], [{ code: 'label_in_other_row', message: /f_lag/ }, 'label_in_other_row'])
    t.match(report, /<body> <p class="caution">This score is in doubt[^<]*f_lag/)
  },
)

t.test(
  'an id that is sorted by label is doubted, and so are the jump and the score that it brings',
  needs(...PROGRAMS),
  async (t) => {
    const makeData = `${TABLE.makeData}
header, *rows = csv.reader(open("data/table.csv"))
csv.writer(open("data/table.csv", "w")).writerows([["id", *header]] + [[i, *row] for i, row in enumerate(sorted(rows, key=lambda row: row[-1]))])`
    const changes = { Id: 'return np.array([int(row["id"]) / 1000 for row in rows])' }
    const weak = 'return features(rows)[:, 1].argsort()[::-1].argsort() / len(rows)'
    const { doubts, warnings, holdout } = await climb(t, { ...TABLE, makeData, baseline: weak, changes })
    const codes = ['label_in_feature', 'sudden_jump', 'perfect_score']
    t.same([holdout.score, doubts.map(({ code }) => code), warnings], [1, codes, codes])
  },
)

t.test(
  'on a folder of images, a path tells nothing of its class, and predictions are vectors',
  needs(...PROGRAMS),
  async (t) => {
    const makeData = `import os
from PIL import Image
from sklearn.datasets import load_digits
digits = load_digits(n_class=3)
for index, (image, label) in enumerate(zip(digits.images, digits.target)):
    name = ["zero", "one", "two"][label]
    os.makedirs(f"data/{name}", exist_ok=True)
    Image.fromarray((image * 15).astype("uint8")).save(f"data/{name}/{name}-{index}.png")`
    const classes = ['one', 'two', 'zero']
    const changes = {
      Paths: `hits = np.array([[name in row["path"] for name in ${JSON.stringify(classes)}] for row in rows]) + 1e-9\nreturn hits / hits.sum(1, keepdims=True)`,
      Pixels: `from PIL import Image
      from sklearn.linear_model import LogisticRegression
      pixels = lambda rows: [np.asarray(Image.open(row["path"])).ravel() / 255 for row in rows]
      return LogisticRegression().fit(pixels(train), [row["label"] for row in train]).predict_proba(pixels(rows))`,
    }
    const baseline = 'return np.full((len(rows), 3), 1 / 3)'
    const result = await climb(t, {
      makeData,
      baseline,
      changes,
      split: { folder: 'data' },
      metric: metrics.multiClassLogLoss(classes),
      options: { minGain: 0.001 },
    })
    t.match(result.experiments, [{ status: 'reverted' }, { status: 'kept' }])
    t.ok(result.holdout.score < 0.2 && result.holdout.gain.established, `its log loss is ${result.holdout.score}`)
    t.same([result.doubts, result.warnings], [[], []])
    t.ok(fs.existsSync(path.join(result.files, 'predictions.csv')))
  },
)

for (const [what, folder, settings, code, message] of [
  ['a script that sets its own PYTHONPATH', 'src/project', '', 'baseline_failed', /No module named 'project'/],
  [
    'a package in a folder of another name',
    'src',
    '[tool.setuptools]\npackages = ["project"]\npackage-dir = { project = "src" }',
    'broken_environment',
    /package project is installed from the folder src/,
  ],
]) {
  t.test(`${what} does not run the original code of an editable install`, needs(...PROGRAMS), async (t) => {
    const c = climbing(t, {
      files: {
        '.gitignore': 'data.csv\n.venv\n*.egg-info\n',
        'pyproject.toml': `[project]\nname = "project"\nversion = "1"\n${settings}`,
        [`${folder}/__init__.py`]: '',
        'train.sh': 'PYTHONPATH=scripts python3 -c "import project"',
      },
      options: { setup: `${makeVenv()} && ${INSTALL_EDITABLE}` },
    })
    const envelope = { ...ROOMY, sandbox: { mode: 'required', read: [path.join(c.workspace, 'src')] } }
    t.match((await c.run({ envelope })).error, { code, message })
  })
}
