import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import { hillClimb, metrics, splitData } from 'stepbook/research'
import { scriptedModel } from 'stepbook/testkit'
import { NODE } from '../support/cli.js'
import { harness } from '../support/run.js'

export const TOOLS = ['list', 'read', 'search', 'edit', 'write', 'delete'].map((name) => `repo.${name}`)

/** Calls `predict.js` on each held-out row. */
export const TRAIN = `
import fs from 'node:fs'
import predict from './predict.js'
const flag = (name) => process.argv[process.argv.indexOf('--' + name) + 1]
const rows = fs.readFileSync(flag('data-path') + '/' + flag('split') + '.jsonl', 'utf8').trim().split('\\n').map(JSON.parse)
const lines = rows.map((row) => row.row_id + ',' + predict(row, Number(flag('seed'))))
fs.writeFileSync('predictions.csv', ['row_id,prediction', ...lines].join('\\n'))
`

export const jsonLines = (length, row) => Array.from({ length }, (_, x) => JSON.stringify(row(x))).join('\n')

export const predictor = (expression) =>
  `import fs from 'node:fs'\nexport default ({ x, row_id }, seed) => ${expression}\n`

/** The label is 1 from 100 up, so a cut is the better the nearer it is to that. */
export const cutAt = (cut) => predictor(`Number(x >= ${cut})`)

export const write = (path, content) => ({ name: 'repo.write', input: { path, content } })

/** The turns of an implementer that makes these calls, or writes this as `predict.js`. */
export const implementing = (...changes) => [
  { agent: 'implement', calls: changes.map((each) => (typeof each === 'string' ? write('predict.js', each) : each)) },
  { agent: 'implement', text: 'Done.' },
]

export const proposing = (title, plan = 'It may help.') => ({ agent: 'propose', json: { title, plan } })

export const trying = (title, ...changes) => [proposing(title), ...implementing(...changes)]

export function gitIn(cwd) {
  const author = ['-c', 'user.name=User', '-c', 'user.email=user@localhost', '-c', 'commit.gpgSign=false']
  return (...args) => execFileSync('git', [...author, ...args], { cwd, encoding: 'utf8', stdio: 'pipe' }).trim()
}

export function commitAll(cwd) {
  const git = gitIn(cwd)
  git('init')
  git('add', '--all')
  git('commit', '--message', 'Begin')
  return git
}

/** A user's repository with a poor classifier and ignored data, and a climb to run on it. */
export function climbing(t, { turns = [], metric = metrics.accuracy, options, split, files, envelope } = {}) {
  const h = harness(t, {
    envelope: { allowed_tools: TOOLS, sandbox: { mode: 'preferred' }, ...envelope },
    files: {
      'package.json': { type: 'module' },
      '.gitignore': 'data.jsonl\n',
      'data.jsonl': jsonLines(200, (x) => ({ x, y: Number(x >= 100) })),
      'train.js': TRAIN,
      'predict.js': cutAt(10),
      ...files,
    },
  })
  const git = commitAll(h.workspace)
  const model = scriptedModel(turns.flat())

  async function flow() {
    const data = await splitData('split', { file: 'data.jsonl', label: 'y', validation: 0.4, test: 0.4, ...split })
    return hillClimb('tune', {
      goal: 'Predict y.',
      contract: { scripts: { train: [...NODE, 'train.js'] }, timeoutSeconds: 60 },
      score: { data, metric },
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

export function experimentsIn(steps) {
  return steps.filter(({ name, output }) => name === 'experiment' && output).map(({ output }) => output)
}
