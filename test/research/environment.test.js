import fs from 'node:fs'
import path from 'node:path'
import t from 'tap'
import { importsOf } from '#lib/research/climb/python.js'
import { needs } from '../support/programs.js'
import { scratch, writeFiles } from '../support/run.js'
import { climbing, cutAt, UNTRIED } from './climbing.js'
import { trying } from './support.js'

const turns = () => [trying('Better', cutAt(60)), trying('Best', cutAt(100))]
const statusesOf = async (c) => (await c.experiments()).map(({ status }) => status)

function stopAfterBaseline(c) {
  const stop = new AbortController()
  const onRecord = ({ type, id }) => type === 'step' && id === 'tune/baseline' && stop.abort()
  return c.run({ signal: stop.signal, onRecord })
}

/** A climb whose interpreter is a link that goes once the baseline has been scored. */
function losingItsInterpreter(t, optionsFor = () => ({})) {
  const program = path.join(scratch(t), 'interpreter')
  const install = () => fs.symlinkSync('/bin/sh', program)
  install()
  const c = climbing(t, {
    turns: turns(),
    contract: { scripts: { train: [program, 'train.sh'] } },
    options: optionsFor(program),
  })
  const onRecord = ({ type, id }) => type === 'step' && id === 'tune/baseline' && fs.rmSync(program)
  return { ...c, install, run: () => c.run({ onRecord }) }
}

t.test('a missing interpreter spends no experiment: it stops the run until it is back', needs('git'), async (t) => {
  const c = losingItsInterpreter(t)
  const broken = { status: 'failed', error: { code: 'broken_environment', message: /interpreter was not found/ } }
  t.match(await c.run(), broken)
  t.match(await c.resume(), broken, 'a resume checks again')
  t.same(await c.experiments(), [])
  c.install()
  t.equal((await c.resume()).status, 'completed')
  t.same([await statusesOf(c), c.model.requests.length], [['kept', 'kept'], 6])
})

t.test('a climb that names its set-up fixes the machine itself', needs('git'), async (t) => {
  const c = losingItsInterpreter(t, (program) => ({ setup: `ln -sf /bin/sh ${program}` }))
  t.equal((await c.run()).status, 'completed')
  t.same(await statusesOf(c), ['kept', 'kept'])
})

t.test('a set-up that fails, and a baseline that the machine breaks, can be resumed', needs('git'), async (t) => {
  const folder = scratch(t)
  const c = climbing(t, {
    files: { 'predict.sh': cutAt(10, `cat ${folder}/second`).input.content },
    options: { ...UNTRIED, setup: `cat ${folder}/first` },
  })
  t.match((await c.run()).error, { code: 'broken_environment', message: /set-up exited with 1.*first: No such/s })
  writeFiles(folder, { first: '' })
  t.match((await c.resume()).error, { code: 'baseline_failed', message: /second: No such/ })
  writeFiles(folder, { second: '' })
  t.equal((await c.resume()).status, 'completed')
})

t.test(
  'after a move, a crash is blamed on the machine if a commit that worked crashes too',
  needs('git'),
  async (t) => {
    const folder = scratch(t, { library: '' })
    const using = (cut, more = '') => cutAt(cut, `cat ${folder}/library; ${more}`)
    const c = climbing(t, {
      files: { 'predict.sh': using(10).input.content },
      turns: [trying('Broken', using(60, 'oops')), trying('Best', using(100))],
    })
    await stopAfterBaseline(c)
    fs.rmSync(`${folder}/library`)
    t.match((await c.resume()).error, { code: 'broken_environment', message: /has worked before.*library: No such/s })
    writeFiles(folder, { library: '' })
    await c.resume()
    t.match(await c.experiments(), [{ status: 'failed', reason: /oops/ }, { status: 'kept' }])
  },
)

t.test('a check that fails on the parent too is blamed on the machine', needs('git'), async (t) => {
  const folder = scratch(t, { linter: '' })
  const c = climbing(t, { turns: turns(), options: { check: ['cat', `${folder}/linter`] } })
  await stopAfterBaseline(c)
  fs.rmSync(`${folder}/linter`)
  t.match((await c.resume()).error, { code: 'broken_environment', message: /linter: No such/ })
  writeFiles(folder, { linter: '' })
  await c.resume()
  t.same(await statusesOf(c), ['kept', 'kept'])
})

t.test(
  'experiments that crash together are all trained again, whichever has the machine fixed',
  needs('git'),
  async (t) => {
    const folder = scratch(t, { library: '' })
    const using = (cut) =>
      cutAt(cut, `[ -e ${folder}/library ] || { : > ${folder}/$STEPBOOK_SLOT; ${waitForBoth}; exit 1; }`)
    const waitForBoth = `until [ -e ${folder}/0 -a -e ${folder}/1 ]; do sleep 0.05; done`
    const answer = ({ messages }) => {
      if (!JSON.stringify(messages).includes('## Experiment: Cut')) return { json: { title: 'Cut', plan: '' } }
      return messages.length === 1 ? { calls: [using(100)] } : 'Done.'
    }
    const c = climbing(t, {
      files: { 'predict.sh': using(10).input.content },
      turns: Array(6).fill(answer),
      options: { experiments: 2, parallel: 2, setup: `: > ${folder}/library` },
    })
    await stopAfterBaseline(c)
    fs.rmSync(`${folder}/library`)
    await c.resume()
    t.same((await statusesOf(c)).sort(), ['kept', 'reverted'])
  },
)

t.test('a machine needs only the modules that the commands are sure to import', async (t) => {
  const folder = scratch(t, {
    'run.sh': 'python3 scripts/train.py "$@"',
    'scripts/train.py':
      'import numpy as np\nfrom pkg.model import fit\ntry:\n    import mlx\nexcept ImportError:\n    pass',
    'pkg/__init__.py': 'from . import data',
    'pkg/data.py': 'import pandas',
    'pkg/model.py': 'from sklearn.tree import DecisionTreeClassifier',
    'pkg/on_a_mac.py': 'import coremltools',
    'docs/conf.py': 'import sphinx',
  })
  const options = { contract: { scripts: { train: ['sh', 'run.sh'] } }, check: ['python3', '-m', 'pytest'], score: {} }
  t.same(importsOf(options, folder), ['numpy', 'pandas', 'pkg', 'pytest', 'sklearn'])
})
