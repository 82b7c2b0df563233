import fs from 'node:fs'
import path from 'node:path'
import { metrics } from 'stepbook/research'
import { assertReplays } from 'stepbook/testkit'
import t from 'tap'
import { digestOf } from '#lib/formats/digest.js'
import { removeCheckouts } from '#lib/research/climb/checkouts.js'
import { echoTool } from '../support/agents.js'
import { needs } from '../support/programs.js'
import { scratch, writeFiles } from '../support/run.js'
import { climbing, cutAt, predicting, SANDBOXED } from './climbing.js'
import { gitIn, implementing, proposing, TOOLS, trying, write } from './support.js'

const statusesOf = async (c) => (await c.experiments()).map(({ status }) => status)
const promptOf = async (c, id) => (await c.step(`tune/climb/${id}`)).input.prompt

t.test(
  'only gains reach the branch, and the work that the user does meanwhile is left alone',
  needs('git'),
  async (t) => {
    const markup = '<script>alert(1)</script>'
    const turns = [trying('Better', cutAt(60)), trying(markup, cutAt(20, `# ${markup}`)), trying('Best', cutAt(100))]
    const c = climbing(t, { turns, envelope: SANDBOXED, options: { experiments: 9, target: 1 } })
    const before = c.git('rev-parse', 'HEAD', '--symbolic-full-name', 'HEAD')
    const onRecord = ({ id }) =>
      id === 'tune/baseline' && writeFiles(c.workspace, { 'predict.sh': 'mine', notes: 'mine' })
    const { output } = await c.run({ onRecord })

    t.same(await statusesOf(c), ['kept', 'reverted', 'kept'])
    t.match(output, { best: { score: 1, experiment: 3, stoppedBy: 'target' }, holdout: { score: 1, gap: 0 } })
    t.same([c.subjects(), c.git('rev-parse', output.best.branch)], [['Best', 'Better', 'Begin'], output.best.commit])
    t.equal(c.git('rev-parse', 'HEAD', '--symbolic-full-name', 'HEAD'), before)
    t.equal(c.git('status', '--porcelain'), 'M predict.sh\n?? notes')
    t.equal(fs.readFileSync(path.join(c.workspace, 'predict.sh'), 'utf8'), 'mine')
    t.match(await promptOf(c, 'experiment#3/propose'), /1\. Better \(kept, 0\.\d+\).*\n2\. .*\(reverted, .*worse/)

    t.notMatch(
      c.report(),
      /<script|(?<!xmlns=")https?:/,
      "the report fetches nothing, and a model's markup is text in it",
    )
    t.match(c.report(), /2\. &#60;script&#62;.*worse than the best.*class="added">\+# &#60;script/)
    t.notMatch(c.report(), /\0|:100644/, 'a diff is the patch alone')
    t.ok(await assertReplays(c.flow, c.folder))
  },
)

t.test('a metric that is to fall is climbed downwards, until patience ends', needs('git'), async (t) => {
  const turns = [trying('Better', cutAt(90)), trying('Worse', cutAt(0))]

  const c = climbing(t, { turns, metric: metrics.rmse, options: { experiments: 9, patience: 1 } })
  const { baseline, best } = (await c.run()).output
  t.same([await statusesOf(c), best.stoppedBy, best.score < baseline.score], [['kept', 'reverted'], 'patience', true])
})

t.test(
  'a veto, no change and a change to what is protected are all rejected before training',
  needs('git'),
  async (t) => {
    const verdict = (approve) => ({ agent: 'critique', json: { approve, reason: 'Too vague.' } })
    const approved = (...changes) => [proposing('Try'), verdict(true), ...implementing(...changes)]
    const turns = [
      [proposing('Vague'), verdict(false)],
      approved(cutAt(10), write('predictions.csv', 'left over'), write('stepbook-data/train.csv', '')),
      approved(cutAt(100), write('tests/.new', '')),
    ]
    const c = climbing(t, { turns, options: { critic: {}, protect: ['/tests'] } })
    await c.run()
    t.match(await c.experiments(), [
      { status: 'rejected', reason: /critic.*Too vague/ },
      { status: 'rejected', reason: /changed nothing/ },
      { status: 'rejected', reason: /protected: tests\/.new/ },
    ])
    t.notOk((await c.records('step')).some(({ id, kind }) => kind === 'exec' && id.includes('/experiment')))
  },
)

t.test('a failed check and a violation go back to the implementer, with the contract', needs('git'), async (t) => {
  const turns = [[...trying('Try', predicting('(')), ...implementing(predicting('y=')), ...implementing(cutAt(100))]]
  const c = climbing(t, { turns, options: { repairs: 2, check: ['sh', '-n', 'predict.sh'] } })
  await c.run()
  t.match(
    await promptOf(c, 'experiment/implement#2'),
    /## Script contract.*sh -n predict.sh` exited with 2.*syntax error/is,
  )
  t.match(await promptOf(c, 'experiment/implement#3'), /## Script contract.*predictions.csv, line 2: "prediction"/s)
  t.same(c.subjects(), ['Try', 'Begin'])
})

t.test(
  'predicting only the easy rows, and an agent that never ends, each fail one experiment',
  needs('git'),
  async (t) => {
    const few = write('train.sh', 'printf "row_id,prediction\\n0,1" > predictions.csv')
    const listing = { agent: 'implement', calls: [{ name: 'repo.list' }] }
    const turns = [trying('Few', few), [proposing('Endless'), listing, listing]]
    const c = climbing(t, { turns, options: { implementer: { maxRounds: 2 } } })
    t.equal((await c.run()).status, 'completed')
    t.match(await c.experiments(), [
      { status: 'failed', reason: /one row for each row_id from 0 to 79, but has none for 1, 2/ },
      { status: 'failed', title: 'Endless', reason: /2 rounds/ },
    ])
  },
)

t.test('a climb that runs out of budget keeps its gains', needs('git'), async (t) => {
  const turns = [trying('Best', cutAt(100)), [proposing('Never made')]]
  const limited = climbing(t, { turns, options: { limits: { max_rounds: 4 } } })
  const { output } = await limited.run()

  await t.test('spending its limits still ends in the held-out score, also on a resume', async (t) => {
    t.match(output, { best: { experiment: 1, stoppedBy: 'limits' }, holdout: { score: 1 } })
    t.match(limited.report(), 'It spent its limits.')
    await limited.crashAfter(({ type, id }) => type === 'step' && id === 'tune/climb')
    t.same((await limited.resume()).output, output)
  })

  await t.test('a breach just after a gain leaves it on the branch, and the report so far', async (t) => {
    // The climb and its loop are then begun, and not yet recorded.
    const max_steps = (await limited.records('step')).findIndex(({ name }) => name === 'experiment') + 3
    const c = climbing(t, { turns, envelope: { max_steps } })
    t.match(await c.run(), { status: 'aborted', reason: /step cap.*climb\/publish/ })
    t.same(c.subjects(), ['Best', 'Begin'])
    t.match(c.report(), /Not scored.*has not finished.*1\. Best/)
  })
})

t.test(
  'kills between an effect and its record resume to the same history, and one held-out score',
  needs('git'),
  async (t) => {
    const turns = [trying('Better', cutAt(60)), trying('Best', cutAt(100))]
    const c = climbing(t, { turns })
    let go = c.run
    const lost = []
    for (const id of ['climb/experiment/commit', 'climb/experiment', 'climb/publish#2', 'holdout/audit']) {
      const stop = new AbortController()
      const isIt = (record) => record.type === 'step' && record.id === `tune/${id}`
      t.equal(
        (await go({ signal: stop.signal, onRecord: (record) => isIt(record) && stop.abort() })).status,
        'interrupted',
      )
      const record = (await c.records()).find(isIt)
      await c.crashAfter(({ seq }) => seq < record.seq)
      lost.push(record)
      go = c.resume
    }
    t.match((await c.resume()).output.holdout, { score: 1, scoredBefore: [] })
    for (const { id, output } of lost) t.same((await c.step(id)).output, output, `${id} gave the same again`)
    t.same(c.subjects(), ['Best', 'Better', 'Begin'])
    t.equal((await c.records('step')).filter(({ id }) => id === 'tune/holdout/score').length, 1)
  },
)

t.test("a commit of the user's on the climb's branch is not overwritten", needs('git'), async (t) => {
  const c = climbing(t, { turns: [trying('Best', cutAt(100))] })
  c.git('branch', 'stepbook/test/tune', c.git('commit-tree', '-p', 'HEAD', '-m', 'Mine', 'HEAD^{tree}'))
  t.match((await c.run()).error, { code: 'branch_moved' })
  t.same(c.subjects(), ['Mine', 'Begin'])
  c.git('branch', '--move', 'stepbook/test/tune', 'mine')
  t.equal((await c.resume()).output.best.experiment, 1)
})

t.test('what would make a climb meaningless is refused before any model is called', needs('git'), async (t) => {
  const dirty = climbing(t)
  writeFiles(dirty.workspace, { 'draft.js': '' })
  t.match((await dirty.run()).error, { code: 'dirty_workspace', message: /draft.js/ })

  for (const [setting, code, message] of [
    [{ files: { '.gitignore': '' } }, 'data_in_git', /data.csv/],
    [{ files: { 'train.sh': '' } }, 'baseline_failed', /without writing predictions.csv.*Script contract/s],
    [{ metric: metrics.auc, split: { label: 'x' } }, 'bad_labels', /line \d+: AUC cannot score the label/],
    [{ options: { check: ['false'] } }, 'baseline_failed', /`false` exited with 1/],
    [{ options: { limits: { max_dollars: 3 } } }, 'bad_option', /max_dollars/],
    [{ options: { patients: 3 } }, 'bad_option', /Did you mean "patience"/],
  ]) {
    const c = climbing(t, setting)
    t.match((await c.run()).error, { code, message })
    t.same(c.model.requests, [])
  }
})

t.test('a checkout that was lost under its implementer is not committed as a deletion', needs('git'), async (t) => {
  const loseIt = () => {
    fs.rmSync(path.join(c.workspace, '.stepbook/checkouts'), { recursive: true })
    return implementing(cutAt(100))[0]
  }
  const c = climbing(t, { turns: [[proposing('Try'), loseIt, 'Done.']] })
  t.match((await c.run()).error, { code: 'checkout_missing' })
})

t.test('files that git will not take fail only their experiment', needs('git'), async (t) => {
  const nest = echoTool({ run: (_, { workspace }) => gitIn(workspace)('init', 'scratch') })
  const turns = [[proposing('Nest'), { calls: [{ name: 'test.echo', input: { text: '' } }] }, 'Done.']]
  const c = climbing(t, {
    turns,
    envelope: { allowed_tools: [...TOOLS, 'test.echo'] },
    options: { implementer: { tools: [nest] } },
  })
  t.equal((await c.run()).status, 'completed')
  t.match(await c.experiments(), [{ status: 'failed', reason: /cannot be committed/ }])
})

t.test(
  'a branch that is in the way is found before anything is spent, and one that is checked out ends no climb',
  needs('git'),
  async (t) => {
    const blocked = climbing(t)
    blocked.git('branch', 'stepbook')
    t.match([(await blocked.run()).error, blocked.model.requests.length], [{ code: 'branch_blocked' }, 0])

    const c = climbing(t, { turns: [trying('Better', cutAt(60)), trying('Best', cutAt(100))] })
    const onRecord = ({ id, type }) =>
      type === 'step' && id === 'tune/baseline' && c.git('checkout', 'stepbook/test/tune')
    t.match((await c.run({ onRecord })).error, { code: 'branch_blocked' })
    c.git('checkout', '--detach')
    t.equal((await c.resume()).output.holdout.score, 1)
    t.same(c.subjects(), ['Best', 'Better', 'Begin'])
  },
)

const NOBODY = 65534

/** The work must not await, or other tests would run as that user too. */
function unprivileged(work) {
  if (process.geteuid() !== 0) return work()
  process.seteuid(NOBODY)
  try {
    work()
  } finally {
    process.seteuid(0)
  }
}

t.test('a checkout is removed though a script left folders in it that their owner may not empty', async (t) => {
  const workspace = scratch(t)
  // Root may empty any folder.
  if (process.geteuid() === 0) fs.chownSync(workspace, NOBODY, NOBODY)
  const home = path.join(workspace, '.stepbook/checkouts', `run-${digestOf('tune').slice(0, 8)}`)
  unprivileged(() => {
    writeFiles(home, { 'cache/module/file': '' })
    fs.chmodSync(path.join(home, 'cache/module'), 0o555)
    fs.chmodSync(path.join(home, 'cache'), 0)
    removeCheckouts('tune', { workspace, runId: 'run' })
  })
  t.notOk(fs.existsSync(home))
})
