// A project to climb on. It is written for the shell, which starts in a small part of the time that Node takes.
import fs from 'node:fs'
import path from 'node:path'
import { hillClimb, metrics, splitData } from 'stepbook/research'
import { scriptedModel } from 'stepbook/testkit'
import { harness, writeFiles } from '../support/run.js'
import { commitAll, csv, experimentsIn, gitIn, TOOLS, write } from './support.js'

/** Calls `predict` on each held-out row. */
const TRAIN = `set -eu
data=$2 seed=$4 split=$6
. ./predict.sh
{
  read -r header
  echo row_id,prediction
  while IFS=, read -r row_id x others; do predict; echo "$row_id,$y"; done
} < "$data/$split.csv" > predictions.csv
`

/** The call that writes `predict.sh`. Its function sets `y`, from `x`, `row_id` and `seed`. */
export const predicting = (body, preamble = '') => write('predict.sh', `${preamble}\npredict() { ${body}; }\n`)

/** The label is 1 from 100 up, so a cut is the better the nearer it is to that. */
export const cutAt = (cut, preamble) => predicting(`y=$((x >= ${cut}))`, preamble)

/** A climb has no sandbox unless its envelope is this. */
export const SANDBOXED = { sandbox: { mode: 'preferred' } }

/** Options by which the baseline is good enough, so that no experiment is made. */
export const UNTRIED = { target: 0 }

/** The files of the first `.git` that was made for each project. Writing them again costs less than running git. */
const repositories = new Map()

function commitOnce(workspace, project) {
  const folder = path.join(workspace, '.git')
  const key = JSON.stringify(project)
  if (repositories.has(key)) return writeFiles(folder, repositories.get(key))
  commitAll(workspace)
  const names = fs.readdirSync(folder, { recursive: true })
  const files = names.filter((name) => fs.statSync(path.join(folder, name)).isFile())
  repositories.set(key, Object.fromEntries(files.map((name) => [name, fs.readFileSync(path.join(folder, name))])))
}

/** A user's repository with a poor classifier and ignored data, and a climb to run on it. */
export function climbing(
  t,
  { turns = [], contract, score, metric = metrics.accuracy, options, split, files, envelope } = {},
) {
  const h = harness(t, {
    envelope: { allowed_tools: TOOLS, sandbox: { mode: 'off' }, ...envelope },
    files: {
      '.gitignore': 'data.csv\n',
      'data.csv': csv('x,y', 200, (x) => [x, Number(x >= 100)]),
      'train.sh': TRAIN,
      'predict.sh': cutAt(10).input.content,
      ...files,
    },
  })
  commitOnce(h.workspace, files)
  const git = gitIn(h.workspace)
  const model = scriptedModel(turns.flat())

  async function flow() {
    const data = await splitData('split', { file: 'data.csv', label: 'y', validation: 0.4, test: 0.4, ...split })
    return hillClimb('tune', {
      goal: 'Predict y.',
      contract: { scripts: { train: ['sh', 'train.sh'] }, timeoutSeconds: 60, ...contract },
      score: score?.(data) ?? { data, metric },
      experiments: turns.length || 1,
      minGain: 0,
      repairs: 0,
      ...options,
    })
  }
  return {
    ...h,
    git,
    model,
    flow,
    start: (other) => h.run(other, { model }),
    run: (more) => h.run(flow, { model, ...more }),
    resume: (more) => h.resume(flow, { model, ...more }),
    report: (file = `${h.folder}/tune.html`) => fs.readFileSync(file, 'utf8').replace(/\s+/g, ' '),
    experiments: async () => experimentsIn(await h.records('step')),
    subjects: () => git('log', '--format=%s', 'stepbook/test/tune').split('\n'),
  }
}
