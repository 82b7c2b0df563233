import fs from 'node:fs'
import path from 'node:path'
import t from 'tap'
import { LiveJournal } from '#lib/inspect/live.js'
import { stepView } from '#lib/viewer/views/step.js'
import { CHECKOUT } from '../support/cli.js'
import { needs } from '../support/programs.js'
import { project } from '../support/project.js'
import { until } from '../support/run.js'
import { experimentsIn, gitIn } from './support.js'

t.test('the digits example is killed, resumes, keeps only its two real gains, and replays', needs('git'), async (t) => {
  const p = project(t)
  const git = gitIn(p.cwd)
  git('init')
  const args = ['--envelope', path.join(CHECKOUT, 'flows/hill-climb/envelope.json'), '--id', 'r']
  const { child, done } = p.start(args)
  // This comes with the first experiment's commit, and is far cheaper to watch for than a record in so long a journal.
  await until(() => p.has('.scratch/r/.git/refs/stepbook/r') || child.exitCode !== null)
  child.kill('SIGKILL')
  t.equal((await done).signal, 'SIGKILL')

  const { json } = await p.cli(['resume'])
  t.same(Object.keys(json), ['baseline', 'best', 'holdout', 'doubts', 'files', 'report'])
  t.match(experimentsIn(await p.records('step')), [
    { status: 'kept' },
    { status: 'failed', reason: /model.js:\d+.*epoch is not defined/s },
    { status: 'reverted', title: /seed/, reason: /worse than the best/ },
    { status: 'rejected', title: /labels/ },
    { status: 'kept' },
    { status: 'rejected', reason: /protected: train.js/ },
  ])
  t.ok(json.baseline.score < 0.8 && json.holdout.interval[0] > 0.9, `it went to ${json.holdout.score}`)
  t.equal(gitIn(path.join(p.cwd, '.scratch/r'))('rev-list', '--count', json.best.branch), '3')
  t.match(fs.readFileSync(json.report, 'utf8'), /Refused: .*digits.jsonl is outside the workspace/)
  t.match(
    stepView(await new LiveJournal(fs.realpathSync(p.journal)).read(), 'classifier').climb,
    {
      chart: /^<svg.*Validation accuracy went from/s,
      experiments: [{ step: 'classifier/climb/experiment', status: 'kept' }],
    },
    'the viewer has its chart',
  )
  t.equal(git('status', '--porcelain'), '?? envelope.json')
  t.equal((await p.cli(['replay', 'r'])).code, 0)
})
