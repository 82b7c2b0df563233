import fs from 'node:fs'
import path from 'node:path'
import { agent } from 'stepbook'
import { metrics, readTable, splitData } from 'stepbook/research'
import { testFlow } from 'stepbook/testkit'
import { repo } from 'stepbook/tools'
import t from 'tap'
import { digestOf } from '#lib/formats/digest.js'
import { removeCheckouts } from '#lib/research/climb/checkouts.js'
import { echoTool } from '../support/agents.js'
import { needs } from '../support/programs.js'
import { scratch, until, writeFiles } from '../support/run.js'
import { climbing, cutAt, SANDBOXED, UNTRIED } from './climbing.js'
import { csv, gitIn, implementing, jsonLines, proposing, trying, TOOLS } from './support.js'

const GIT = needs('git')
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

t.test('a lucky seed is not kept, though the baseline had no randomness to measure', GIT, async (t) => {
  const withOffset = (offset) => cutAt(`70 + (seed + ${offset}) % 5 * 3`)
  const c = climbing(t, {
    turns: [trying('Real', withOffset(4)), trying('Seed', withOffset(1))],
    options: { minGain: { seeds: 3 } },
  })
  t.equal((await c.run()).output.baseline.minGain, 0)
  t.match(await c.experiments(), [{ status: 'kept' }, { status: 'reverted', reason: /It gained .* under the/ }])
})

t.test('a training that was cut off gains nothing from the checkpoint that it left', GIT, async (t) => {
  const waiting = path.join(scratch(t), 'waiting')
  const trainer = `if [ -e checkpoint ]; then cut=100; else cut=5; fi
    : > checkpoint
    [ -e ${waiting} ] || { : > ${waiting}; sleep 600; }`
  const c = climbing(t, { turns: [trying('Checkpoints', cutAt('cut', trainer))] })
  const stop = new AbortController()
  const running = c.run({ signal: stop.signal })
  await until(() => fs.existsSync(waiting))
  stop.abort()
  await running
  await c.resume()
  t.match(await c.experiments(), [{ status: 'reverted' }])
})

t.test('a checkout that was lost under its implementer is not committed as a deletion', GIT, async (t) => {
  const loseIt = () => {
    fs.rmSync(path.join(c.workspace, '.stepbook/checkouts'), { recursive: true })
    return implementing(cutAt(100))[0]
  }
  const c = climbing(t, { turns: [[proposing('Try'), loseIt, 'Done.']] })
  t.match((await c.run()).error, { code: 'checkout_missing' })
})

t.test('files that git will not take fail only their experiment', GIT, async (t) => {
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
  GIT,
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

t.test('tools outside the climb, few groups and duplicates are each said to weaken the result', GIT, async (t) => {
  const peek = [
    { agent: 'peek', calls: [{ name: 'repo.read', input: { path: 'data.csv' } }] },
    { agent: 'peek', text: 'Seen.' },
  ]
  const files = { 'data.csv': csv('x,y,site', 200, (row) => [row % 2, row % 2, row % 5]) }
  const c = climbing(t, { turns: [peek], files, envelope: SANDBOXED, split: { group: 'site' }, options: UNTRIED })
  const flow = () => agent('peek', { prompt: 'Look.', tools: [repo.read] }).then(c.flow)
  const { holdout } = (await c.start(flow)).output
  t.same([holdout.protected, holdout.interval], [false, null])
  t.match(c.report(), /outside the climb.*too few rows or groups.*200 rows have a duplicate in another set/)
})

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

t.test('small strata have their share of every set', async (t) => {
  const files = { 'data.jsonl': jsonLines(300, (x) => ({ x, y: x % 100 })) }
  const { rows } = (
    await testFlow(() => splitData('split', { file: 'data.jsonl', label: 'y', stratum: 'y' }), { files })
  ).output
  t.ok(Math.abs(rows.test - 45) <= 3 && Math.abs(rows.validation - 45) <= 3, JSON.stringify(rows))
})

t.test(
  'numbers that JSON cannot carry are refused with their fix, and Python may spell true its own way',
  async (t) => {
    const read = (content) => readTable(path.join(scratch(t, { 'a.jsonl': content }), 'a.jsonl'))
    await t.rejects(read('{"id": 9007199254740993}'), /9007199254740993 is too large.*quotes/)
    await t.rejects(read('{"x": NaN}'), /Write null/)
    t.equal((await read('{"id": "9007199254740993", "x": 0.12345678901234567}')).rows.length, 1)
    t.equal(metrics.accuracy.score([{ label: 'true', prediction: 'True' }]), 1)
  },
)
