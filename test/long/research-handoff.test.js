import fs from 'node:fs'
import path from 'node:path'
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
import { csv, experimentsIn, TOOLS, trying } from '../research/support.js'
import { CHECKOUT } from '../support/cli.js'
import { needs } from '../support/programs.js'
import { laptop, startBox } from '../support/remote.js'
import { ROOMY, scratch, writeFiles } from '../support/run.js'

const flowWith = (options) => `import { hillClimb, metrics, splitData } from 'stepbook/research'
export default async function () {
  const data = await splitData('split', { file: 'data/table.csv', label: 'label', stratum: 'label' })
  const contract = { scripts: { train: ['python', 'train.py'] }, timeoutSeconds: 300 }
  return hillClimb('tune', { goal: 'Predict.', contract, score: { data, metric: metrics.auc }, repairs: 0, ...${JSON.stringify(options)} })
}`

/** Starts a run, and interrupts it once its climb has a baseline. */
async function startClimb(p, args) {
  const { child, done } = await p.startUntil(
    [...args, '--id', 'r'],
    ({ type, name }) => type === 'step' && name === 'baseline',
  )
  child.kill('SIGINT')
  await done
}

/** The first turn waits, so that the climb is still there to interrupt. */
const delayed = ([first, ...rest]) => [{ ...first, delay_seconds: 5 }, ...rest]

await t.test(
  'a climb on an editable install moves to a box, where its data stays hidden',
  needs('git', 'bwrap', 'mini', 'ssh-keygen'),
  async (t) => {
    const box = await startBox(t, { env: { PATH: process.env.PATH } })
    const allowed = path.join(scratch(t, { allowed: '' }), 'allowed')
    const cheat = `import csv
    known = {row["f0"] + row["f3"]: float(row["label"]) for row in csv.DictReader(open("../../../../../data/table.csv"))}
    return np.array([known[row["f0"] + row["f3"]] for row in rows])`
    const setup = `[ ! -e ${allowed} ] || { ${makeVenv()} && ${INSTALL_EDITABLE}; }`
    const p = laptop(
      t,
      {
        ...sklearnProject(STUMP, 'src'),
        'pyproject.toml': '[project]\nname = "project"\nversion = "1"\n',
        'flow.ts': flowWith({ setup, python: '.venv/bin/python', experiments: 2, minGain: 0 }),
        'script.json': delayed([
          ...trying('Cheat', modelling(cheat, 'src')),
          ...trying('Logistic', modelling(LOGISTIC, 'src')),
        ]),
        'envelope.json': {
          ...ROOMY,
          flow: 'flow.ts',
          model: 'scripted:script.json',
          allowed_tools: TOOLS,
          artifacts: ['data'],
          sandbox: { mode: 'required', read: ['src', 'data'] },
        },
      },
      { box: box.target },
    )
    python(exportTable('breast_cancer', 'data/table.csv'), p.cwd)
    await startClimb(p, ['--envelope', 'envelope.json'])

    const handOff = ['remote', 'handoff', '--run', 'r', '--target', 'box']
    fs.rmSync(allowed)
    t.match(await p.cli(handOff), {
      code: 2,
      stderr: /\.venv\/bin\/python was not found.*tune\/set-up cannot run here/s,
    })
    t.notOk(
      (await p.records('r')).some(({ type }) => type === 'handoff'),
      'a box that lacks the interpreter does not get the run',
    )
    fs.writeFileSync(allowed, '')
    await p.must(handOff)
    t.match(await p.ended('r'), { status: 'completed' })

    t.match(
      (await p.must(['remote', 'logs'])).stdout,
      /Baseline AUC 0\.\d+.*Experiment 1 failed.*Experiment 2 kept, AUC 0\.9/s,
    )
    t.match((await p.must(['remote', 'status'])).stdout, /latest +Held-out AUC 0\.9\d*\. .*95% interval/)
    await p.must(['remote', 'fetch'])
    t.match(experimentsIn(await p.records('r')), [{ status: 'failed', reason: /KeyError/ }, { status: 'kept' }])
    t.match((await p.must(['show', 'r'])).stdout, /experiment#2 .*Experiment 2 kept/)

    for (const output of [(await p.must(['show', 'r', '--json'])).json.output, (await p.must(['resume', 'r'])).json]) {
      t.match(output, {
        report: path.join(p.folder('r'), 'tune.html'),
        holdout: { protected: true },
        doubts: { length: 0 },
      })
      t.ok(fs.existsSync(output.report) && fs.existsSync(path.join(output.files, 'predictions.csv')))
      t.equal(p.git('rev-parse', output.best.branch), output.best.commit)
    }
  },
)

await t.test(
  'a competition is handed off half-finished, and its submission is fetched',
  needs('git', 'bwrap', 'python3', 'ssh-keygen'),
  async (t) => {
    const box = await startBox(t)
    const edit = {
      path: 'solve.py',
      old_text: 'guess for _',
      new_text: '"yes" if int(row["x"]) >= 100 else "no" for row',
    }
    const files = { '.gitignore': 'data\n', 'script.json': delayed(trying('Cut', { name: 'repo.edit', input: edit })) }
    const p = laptop(t, files, { box: box.target })
    fs.cpSync(path.join(CHECKOUT, 'contrib/tabular-competition'), path.join(p.cwd, 'compete'), { recursive: true })
    p.git('add', '.')
    p.git('commit', '--message', 'Add the flow')
    writeFiles(p.cwd, {
      'data/train.csv': csv('id,x,big', 200, (x) => `r${x},${x},${x >= 100 ? 'yes' : 'no'}`),
      'data/test.csv': 'id,x\na,5\nb,150\n',
      'data/sample_submission.csv': 'id,big\nb,no\na,no\n',
    })
    const input = JSON.stringify({ folder: 'data', metric: 'accuracy', experiments: 1, minGain: 0 })
    await startClimb(p, ['--envelope', 'compete/envelope.json', '--model', 'scripted:script.json', '--input', input])

    await p.must(['remote', 'handoff', '--run', 'r', '--target', 'box'])
    t.match(await p.ended('r'), { status: 'completed' })
    await p.must(['remote', 'fetch'])
    await box.wipe()
    const { submission } = (await p.must(['show', 'r', '--json'])).json.output
    t.equal(fs.readFileSync(submission.copy, 'utf8'), 'id,big\nb,yes\na,no\n')
  },
)
