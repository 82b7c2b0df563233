import fs from 'node:fs'
import path from 'node:path'
import t from 'tap'
import { CHECKOUT, cli } from '../support/cli.js'
import { needs } from '../support/programs.js'
import { scratch } from '../support/run.js'
import { commitAll, csv, implementing, proposing, trying, write } from './support.js'

const CONTRIB = path.join(CHECKOUT, 'contrib')
const BRIEF = { experiments: 1, minGain: 0 }
/** The system's Python comes first, since a version manager's shim takes longer to start than these scripts run. */
const env = { PATH: `/usr/bin:${process.env.PATH}` }

function run(t, name, cwd, input, turns) {
  const model = `scripted:${scratch(t, { 'script.json': turns })}/script.json`
  const envelope = path.join(CONTRIB, name, 'envelope.json')
  return cli(['--envelope', envelope, '--model', model, '--input', JSON.stringify(input)], { cwd, env })
}

t.test('both applications load, with their own envelopes', async (t) => {
  const { code, stdout } = await cli(['check', CONTRIB], { cwd: scratch(t) })
  t.equal(code, 0)
  t.match(stdout, /python-repo.*tabular-competition/s)
})

t.test("python-repo improves a user's repository", needs('git', 'bwrap', 'python3'), async (t) => {
  const script = (slope) => `import csv, sys
flag = lambda name: sys.argv[sys.argv.index(name) + 1]
rows = csv.DictReader(open(f"{flag('--data-path')}/{flag('--split')}.csv"))
open("predictions.csv", "w").write("row_id,prediction\\n" + "".join(f"{r['row_id']},{${slope} * float(r['x'])}\\n" for r in rows))
`
  const cwd = scratch(t, {
    'train.py': script(1),
    '.gitignore': 'd.csv',
    'd.csv': csv('x,y', 100, (x) => `${x},${3 * x}`),
  })
  const git = commitAll(cwd)
  const input = { goal: 'Predict y.', score: { file: 'd.csv', label: 'y', metric: 'rmse' }, ...BRIEF }
  const tryOut = {
    name: 'shell.exec',
    input: { command: 'python3 -c "import ast; ast.parse(open(\'train.py\').read())"' },
  }
  const turns = [
    proposing('Steeper'),
    { json: { approve: true, reason: '' } },
    ...implementing(write('train.py', script(3)), tryOut),
  ]
  const { json } = await run(t, 'python-repo', cwd, input, turns)
  t.match(json, { best: { experiment: 1 }, holdout: { score: 0, protected: true } })
  t.equal(git('diff', '--name-only', 'HEAD', json.best.branch), 'train.py')
})

const competition = (ids) => ({
  'data/train.csv': csv('id,x,big,notes', 200, (x) => `r${x},${x},${x >= 100 ? 'yes' : 'no'},later`),
  'data/test.csv': 'id,x\na,5\nb,150\nc,99\n',
  'data/sample_submission.csv': `id,big\n${ids.map((id) => `${id},no\n`).join('')}`,
})
const INPUT = { folder: 'data', metric: 'accuracy', ...BRIEF }

t.test(
  "tabular-competition ends in the winner's submission, in the sample's order",
  needs('git', 'bwrap', 'python3'),
  async (t) => {
    const cwd = scratch(t, competition(['b', 'a', 'c']))
    const edit = {
      path: 'solve.py',
      old_text: 'guess for _',
      new_text: '"yes" if int(row["x"]) >= 100 else "no" for row',
    }
    const { json } = await run(t, 'tabular-competition', cwd, INPUT, trying('Cut', { name: 'repo.edit', input: edit }))
    t.same([json.baseline.score, json.holdout.score], [0.5, 1])
    t.equal(fs.readFileSync(path.join(cwd, json.submission.file), 'utf8'), 'id,big\nb,yes\na,no\nc,no\n')
  },
)

t.test(
  'in a repository, the submission is trained with the same Python and in a clean folder',
  needs('git', 'bwrap', 'python3'),
  async (t) => {
    const cwd = scratch(t, { ...competition(['a', 'b']), '.gitignore': 'data\n.venv\n' })
    commitAll(cwd)
    const edit = (old_text, new_text) => ({ name: 'repo.edit', input: { path: 'solve.py', old_text, new_text } })
    const cut = edit('guess for _', '"yes" if int(row["x"]) >= 100 else "no" for row')
    const makeFolder = edit('import csv', 'import csv, os; os.mkdir("models")')
    const setup = 'python3 -m venv --without-pip .venv'
    const input = { ...INPUT, setup, python: '.venv/bin/python' }
    const { json } = await run(t, 'tabular-competition', cwd, input, trying('Cut', cut, makeFolder))
    t.equal(fs.readFileSync(path.join(cwd, json.submission.file), 'utf8'), 'id,big\na,no\nb,yes\n')
  },
)

t.test('tabular-competition refuses at once a sample that it could never fill', async (t) => {
  const { code, stderr } = await run(t, 'tabular-competition', scratch(t, competition(['a', 'z'])), INPUT, [])
  t.same([code, /asks for the id z, which test.csv lacks/.test(stderr)], [1, true])
})
