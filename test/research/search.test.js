import fs from 'node:fs'
import path from 'node:path'
import { agent, z } from 'stepbook'
import { metrics } from 'stepbook/research'
import { assertReplays } from 'stepbook/testkit'
import { repo } from 'stepbook/tools'
import t from 'tap'
import { difference } from '#lib/research/statistics.js'
import { needs } from '../support/programs.js'
import { scratch, until } from '../support/run.js'
import { climbing, cutAt, predicting, SANDBOXED } from './climbing.js'
import { csv, implementing, proposing, trying, write } from './support.js'

const promptOf = async (c, id) => (await c.step(`tune/climb/${id}`)).input.prompt
const summariesOf = async (c) => (await c.records('step')).flatMap(({ summary }) => summary ?? [])

t.test("two samples are compared by Welch's test", async (t) => {
  // The variances are 2.5 and 10, so the standard error is √2.5, with 5.9 degrees of freedom.
  const { value, noise } = difference([1, 2, 3, 4, 5], [2, 4, 6, 8, 10])
  t.same([value, noise.toFixed(3)], [-3, (2.447 * Math.sqrt(2.5)).toFixed(3)])
  t.same(difference([0.1, 0.1, 0.1], [0.1, 0.1]), { value: 0, noise: 0 })
})

t.test(
  'a noisy baseline does not block a clear gain, and only a close call gets every seed',
  needs('git'),
  async (t) => {
    const noisy = (offset) => cutAt(`${offset} + seed * 2 % 5 * 9`)
    const c = climbing(t, {
      files: { 'predict.sh': noisy(56).input.content },
      turns: [trying('Worse', cutAt(0)), trying('Close', noisy(64)), trying('Perfect', cutAt(100))],
      options: { minGain: undefined, experiments: 3 },
      split: { seed: 1 },
    })
    const { baseline, best } = (await c.run()).output
    t.ok(baseline.score + baseline.minGain > 1, 'no single training could have been kept')
    const experiments = await c.experiments()
    t.same(experiments.map(({ status, seeds }) => [status, seeds.length]).toSpliced(1, 1), [
      ['reverted', 1],
      ['kept', 2],
    ])
    t.match(experiments[1], { status: 'reverted', reason: /It gained .* under the/, seeds: { length: 5 } })
    t.equal(best.score, 1)
    t.match(await summariesOf(c), [
      /^Baseline accuracy 0\.\d+, from 0\.\d+ to 0\.\d+ by seed/,
      /^Experiment 1 reverted, accuracy 0\.\d+: Worse\. It was worse/,
      /^Experiment 2 reverted/,
      /^Experiment 3 kept, accuracy 1: Perfect/,
      /^Held-out accuracy 1\. The gain is established/,
    ])
  },
)

t.test('a candidate whose every seed beats those of a wild baseline is kept', needs('git'), async (t) => {
  const c = climbing(t, {
    files: { 'predict.sh': cutAt('(seed == 1 ? 0 : 80 + seed)').input.content },
    turns: [trying('Perfect', cutAt(100))],
    options: { minGain: { seeds: 3 } },
  })
  const { baseline } = (await c.run()).output
  const { value, noise } = difference([1, 1, 1], baseline.seeds)
  t.ok(value < noise, "Welch's test alone would revert it")
  t.match(await c.experiments(), [{ status: 'kept', seeds: [1, 1, 1] }])
})

t.test(
  'the best score is the mean of all its seeds, also of those that a close call added',
  needs('git'),
  async (t) => {
    const turns = [trying('Lucky', cutAt('(seed < 3 ? 80 : 40)')), trying('Close', cutAt('(seed == 1 ? 100 : 78)'))]
    const c = climbing(t, { turns, options: { minGain: { seeds: 3 } } })
    const { best } = (await c.run()).output
    const [lucky, { incumbent, reason }] = await c.experiments()
    t.same([best.experiment, best.score], [1, incumbent.seeds.reduce((sum, score) => sum + score) / 3])
    t.ok(best.score < lucky.score)
    t.match(reason, /More seeds put the best at 0\./)
  },
)

t.test('predictions on which the metric throws fail only their experiment', needs('git'), async (t) => {
  const score = (pairs) => (pairs[0].prediction === 7 ? pairs.missing.field : metrics.rmse.score(pairs))
  const turns = [trying('Odd', predicting('y=7')), trying('Best', cutAt(100))]
  const c = climbing(t, { turns, metric: { ...metrics.rmse, score } })
  t.equal((await c.run()).status, 'completed')
  t.match(await c.experiments(), [{ status: 'failed', reason: /could not be computed\.$/ }, { status: 'kept' }])
})

t.test('vetoes go back for revision, and the proposer sees what trainings showed', needs('git'), async (t) => {
  const verdict = (agent, approve, reason = '') => ({ agent, json: { approve, reason } })
  const talkative = cutAt(
    60,
    `echo "epoch 1 in $PWD/x"; echo '{"train_loss": 0.25, "note": "a"}' > stepbook-metrics.json`,
  )
  const turns = [
    [proposing('Vague'), verdict('critique', false, 'Name a number.')],
    [proposing('Sixty', 'Cut at sixty.'), verdict('critique', true), ...implementing(cutAt(61))],
    [verdict('review', false, 'That is 61.'), ...implementing(talkative), verdict('review', true)],
    [proposing('Next'), verdict('critique', true), ...implementing(cutAt(70)), verdict('review', false, 'No.')],
    [...implementing(cutAt(71)), verdict('review', false, 'Still no.')],
  ]
  const c = climbing(t, { turns, options: { experiments: 2, repairs: 1, critic: {}, reviewer: {} } })
  await c.run()
  t.match(await c.experiments(), [
    { title: 'Sixty', status: 'kept' },
    { status: 'rejected', reason: /reviewer.*Still no/, score: undefined },
  ])
  t.match(await promptOf(c, 'experiment/propose#2'), /Vague.*critic rejected.*Name a number/s)
  t.match(await promptOf(c, 'experiment/review'), /\+predict\(\) .*x >= 61/)
  t.match(await promptOf(c, 'experiment/implement#2'), 'That is 61.')
  t.match(
    await promptOf(c, 'experiment#2/propose'),
    /Cut at sixty\.\n +It took .* CPU time\. train_loss: 0\.25\..*ended:\nepoch 1 in x\n/s,
  )
})

/** Turns for experiments that overlap. Each agent acts on its own prompt, whichever of them asks first. */
function overlapping(changes) {
  const titles = Object.keys(changes)
  const answer = ({ messages }) => {
    const text = JSON.stringify(messages)
    const title = /## Experiment: (\w+)/.exec(text)?.[1]
    if (title === undefined) return { json: { title: titles.find((each) => !text.includes(each)), plan: '' } }
    return messages.length === 1 ? { calls: [changes[title]] } : 'Done.'
  }
  return Array.from({ length: 4 * titles.length }, () => answer)
}

t.test('experiments overlap, and neither their timing nor a stop changes the history', needs('git'), async (t) => {
  const gates = scratch(t)
  const arrive = (name) => `: > ${gates}/${name}-$STEPBOOK_SLOT`
  const after = (name) => `until [ -e ${gates}/${name} ]; do sleep 0.05; done`
  const turns = overlapping({
    Alpha: cutAt(90, `${arrive('alpha')}; ${after('beta-1')}; ${after('go')}`),
    Beta: cutAt(60, arrive('beta')),
    Gamma: cutAt(80),
    Delta: cutAt(100),
  })
  const c = climbing(t, { turns, options: { experiments: 4, parallel: 2 } })
  const stop = new AbortController()
  const running = c.run({ signal: stop.signal })
  await until(async () => fs.existsSync(`${gates}/alpha-0`) && (await c.step('tune/climb/experiment#2/score')))
  stop.abort()
  t.equal((await running).status, 'interrupted')
  fs.writeFileSync(`${gates}/go`, '')
  t.equal((await c.resume()).status, 'completed')

  const history = (await c.experiments()).map(({ number, title, parent, status }) => [number, title, parent, status])
  t.same(history.sort(), [
    [1, 'Alpha', 0, 'kept'],
    [2, 'Beta', 0, 'reverted'],
    [3, 'Gamma', 1, 'reverted'],
    [4, 'Delta', 1, 'kept'],
  ])
  t.match(await promptOf(c, 'experiment#2/propose'), 'do not repeat them: Alpha.')
  t.notOk((await c.warnings()).includes('unused_steps'))
  t.ok(await assertReplays(c.flow, c.folder))
})

t.test('when the limits run out, a later experiment that has been trained is still judged', needs('git'), async (t) => {
  const read = { name: 'repo.list', input: {} }
  const titles = ['Slow', 'Quick']
  const answer = async ({ messages }) => {
    const title = /## Experiment: (\w+)/.exec(JSON.stringify(messages))?.[1]
    if (title === undefined) return { json: { title: titles.shift(), plan: '' } }
    if (title === 'Quick') return messages.length === 1 ? { calls: [cutAt(100)] } : 'Done.'
    await until(() => c.step('tune/climb/experiment#2/score'))
    return { calls: [read] }
  }
  const c = climbing(t, { turns: Array(5).fill(answer), options: { parallel: 2, limits: { max_rounds: 5 } } })
  t.match((await c.run()).output.best, { experiment: 2, score: 1, stoppedBy: 'limits' })
  t.ok(await assertReplays(c.flow, c.folder))
})

t.test('an agent that chooses the parent cannot read the data either', needs('git', 'bwrap'), async (t) => {
  const turns = [[{ calls: [{ name: 'repo.read', input: { path: 'data.csv' } }] }, '0', ...trying('Best', cutAt(100))]]
  const select = async () => Number(await agent('choose', { prompt: 'Which?', tools: [repo.read] }))
  const c = climbing(t, { turns, options: { select }, envelope: SANDBOXED })
  t.equal((await c.run()).output.holdout.protected, true)
  t.match(await c.step('tune/climb/select/choose/repo.read'), { error: { code: 'path_refused' } })
})

t.test('select chooses each parent, and the branch follows the winner to another line', needs('git'), async (t) => {
  const turns = [trying('Good', cutAt(80)), trying('Poor', cutAt(30), write('helper', '')), trying('Best', cutAt(100))]
  const seen = []
  const select = (tree) => [0, 0, 2][seen.push(tree) - 1]
  const c = climbing(t, { turns, options: { select } })
  await c.run()
  t.match(seen[2], { best: 1, nodes: [{ number: 0, children: 2 }, { parent: 0, title: 'Good' }, { children: 0 }] })
  t.same(c.subjects(), ['Best', 'Poor', 'Begin'])
  t.match(await promptOf(c, 'experiment#3/propose'), 'They are those of experiment 2. The score to beat')
  t.match(
    c.report(),
    /Search tree.*class="">1\. Good.*<\/li>.*class="winner">2\. Poor[^/]*\/a> <span[^/]*\/span> <ul> <li> <a[^>]*>3\. Best/,
  )

  const wrong = climbing(t, { turns, options: { select: () => 7 } })
  t.match((await wrong.run()).error, { code: 'bad_option', message: /returned 7.*one of 0/ })
})

t.test('tree search gives a change that did not pay a second chance', needs('git'), async (t) => {
  const turns = [80, 70, 20, 21, 22].map((cut) => trying(`At ${cut}`, cutAt(cut)))
  const c = climbing(t, { turns, options: { select: 'tree' } })
  await c.run()
  const parents = (await c.experiments()).map(({ parent }) => parent)
  t.same([parents.slice(0, 2), parents.includes(2)], [[0, 1], true])
})

t.test(
  "the winner's files are kept from a longer last training, which the baseline gets too",
  needs('git'),
  async (t) => {
    const saving = (cut) => cutAt(cut, 'echo "$8 epochs" > model; echo $8 >> /dev/stderr; ln -s /etc/passwd link')
    const c = climbing(t, {
      files: { 'predict.sh': saving(10).input.content },
      turns: [trying('Better', saving(90))],
      contract: { flags: { epochs: { about: 'How long.', value: 2 } } },
      options: { final: { flags: { epochs: 50 } } },
    })
    const { files, holdout } = (await c.run()).output
    t.same(fs.readdirSync(files), ['.gitignore', 'model', 'predict.sh', 'predictions.csv', 'train.sh'])
    t.equal(fs.readFileSync(path.join(files, 'model'), 'utf8'), '50 epochs\n')
    const epochs = (await c.records('step')).flatMap(
      ({ kind, output }) => (kind === 'exec' && output.stderr.trim()) || [],
    )
    t.same(epochs, ['2', '2', '50', '50'])
    const { baseline, value, interval, established } = holdout.gain
    t.same([baseline + value, interval[0] < value && value < interval[1], established], [holdout.score, true, true])

    const typo = climbing(t, { options: { final: { flags: { epoch: 1 } } } })
    t.match((await typo.run()).error, { code: 'bad_option', message: /"final" sets the flag "epoch"/ })
  },
)

t.test('a training that is always cut off before it ends goes on from its checkpoint', needs('git'), async (t) => {
  for (const [checkpoints, cuts] of [
    [true, 2],
    [undefined, 4],
  ]) {
    const waiting = path.join(scratch(t), 'waiting')
    const trainer = `echo >> checkpoint
      [ $split = test ] || [ $(wc -l < checkpoint) -ge 3 ] || { : > ${waiting}; sleep 600; }`
    const c = climbing(t, { turns: [trying('Long', cutAt(100, trainer))], options: { checkpoints } })
    let count = 0
    for (let go = c.run; ; go = c.resume, count++) {
      const stop = new AbortController()
      let result
      void go({ signal: stop.signal }).then((ended) => (result = ended))
      await until(() => result ?? fs.existsSync(waiting))
      stop.abort()
      if ((await until(() => result)).status !== 'interrupted') break
      fs.rmSync(waiting)
    }
    t.match([count, await c.experiments()], [cuts, [{ status: 'kept' }]])
  }
})

t.test(
  'folds are averaged, with an async metric of vectors whose perfect score is infinite',
  needs('git'),
  async (t) => {
    const sizes = []
    const psnr = {
      name: 'PSNR',
      direction: 'maximize',
      label: z.number(),
      prediction: z.array(z.number()).length(2),
      async score(pairs) {
        sizes.push(pairs.length)
        return (
          -10 *
          Math.log10(pairs.reduce((sum, { label, prediction: [a, b] }) => sum + (label - a - b) ** 2, 0) / pairs.length)
        )
      },
    }
    const off = (by) => predicting(`y='"['$x', ${by}]"'`)
    const c = climbing(t, {
      files: { 'data.csv': csv('x,y', 14, (x) => [x, x]), 'predict.sh': off(10).input.content },
      turns: [trying('Nearer', off(1))],
      metric: psnr,
      split: { validation: undefined, test: 0.2, folds: 3 },
    })
    t.match((await c.run()).output, { baseline: { score: -20 }, best: { experiment: 1 } })
    t.same(sizes.slice(0, 3).sort(), [3, 4, 4])
  },
)

t.test('a climb whose agent has made up a tool goes on once a person has refused the call', needs('git'), async (t) => {
  const turns = [[proposing('Best'), { calls: [{ name: 'repo.guess', input: {} }] }, ...implementing(cutAt(100))]]
  const c = climbing(t, { turns })
  t.match(await c.run(), { status: 'aborted', reason: /^unnamed tool/ })
  t.match((await c.resume({ override: 'There is no such tool.' })).output.best, { experiment: 1 })
})
