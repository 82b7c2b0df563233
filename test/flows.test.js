import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import t from 'tap'
import { PROTOCOLS } from './support/agents.js'
import { CHECKOUT } from './support/cli.js'
import { modelServer } from './support/model-server.js'
import { needs } from './support/programs.js'
import { project } from './support/project.js'
import { writeFiles } from './support/run.js'

t.jobs = 2
const example = (name) => ['--envelope', path.join(CHECKOUT, 'flows', name, 'envelope.json')]
const FIXED = /averages the middle two/

async function kill(starting) {
  const { child, done } = await starting
  child.kill('SIGKILL')
  return (await done).signal
}

function assertNoneRepeated(t, steps) {
  t.same(
    steps.map(({ id }) => id),
    [...new Set(steps.map(({ id }) => id))],
    'no finished step ran again',
  )
}

t.test('the first example fails its tests, is told so, passes them, and leaves git clean', needs('git'), async (t) => {
  const p = project(t)
  execFileSync('git', ['init', '-q'], { cwd: p.cwd })
  const { json, stderr } = await p.cli(['--envelope', path.join(CHECKOUT, 'envelope.json')])
  t.match(json.summary, FIXED)
  t.match(stderr, `wrote    ${json.copy}/stats.js`)

  const steps = await p.records('step')
  t.same(
    steps.filter(({ kind }) => kind === 'exec').map(({ output }) => output.exitCode),
    [1, 0],
  )
  t.match(steps.find(({ id }) => id === 'fix/patch#2/model').input.prompt, /an even count gives the mean/)
  t.equal(execFileSync('git', ['status', '--porcelain'], { cwd: p.cwd, encoding: 'utf8' }), '?? envelope.json\n')
})

for (const protocol of PROTOCOLS) {
  t.test(`the first example runs live over ${protocol}, and a kill repeats only the call in flight`, async (t) => {
    const script = JSON.parse(fs.readFileSync(path.join(CHECKOUT, 'flows/fix-failing-test/script.json'), 'utf8'))
    const turns = script.map(({ text, calls = [] }) => ({
      text,
      calls: calls.map((call) => ({ ...call, name: call.name.replace('.', '_') })),
    }))
    let first
    const reply = (_request, index) =>
      index === 4 ? (first.child.kill('SIGKILL'), { hang: true }) : turns[index > 4 ? index - 1 : index]
    const { model, url, env, requests, rejections } = await modelServer(t, { protocol, reply })
    const p = project(t)
    first = p.start([...example('fix-failing-test'), '--model', model, '--base-url', url], { env })
    t.equal((await first.done).signal, 'SIGKILL')

    t.match((await p.cli(['resume'], { env })).json.summary, FIXED)
    t.same(requests[5].body, requests[4].body)
    t.same([requests.length, rejections], [7, []])
    assertNoneRepeated(t, await p.records('step'))
  })
}

t.test("story-writer revises on its editor's notes", async (t) => {
  const p = project(t)
  t.match((await p.cli(example('story-writer'))).json.story, /the sea slept/)
  const verdicts = (await p.records('step')).filter(({ name }) => name === 'editor')
  t.same(
    verdicts.map(({ output }) => output.accept),
    [false, true],
  )
})

t.test('guessing-game gets typed verdicts, one of them at the second asking', async (t) => {
  const p = project(t)
  const { json } = await p.cli(example('guessing-game'))
  t.same([json.solved, json.turns.map(({ answer }) => answer)], [true, ['yes', 'no', 'solved']])
  t.same(await p.records('warn'), [])
})

t.test('poll-job is killed inside its nested loops, and submits no job twice', async (t) => {
  const p = project(t)
  const polling =
    (loop) =>
    ({ id }) =>
      id?.endsWith(`/converge/${loop}/wait`)
  t.equal(await kill(p.startUntil([...example('poll-job'), '--id', 'r'], polling('finished'))), 'SIGKILL')
  t.equal(await kill(p.startUntil(['resume'], polling('finished#2'))), 'SIGKILL')
  t.match((await p.cli(['resume'])).json, [
    { start: 0, rate: 0.6 },
    { start: 10, rate: 0.6 },
  ])
  t.equal(fs.readdirSync(path.join(p.cwd, '.scratch/r')).filter((name) => name.endsWith('.pid')).length, 4)
  assertNoneRepeated(t, await p.records('step'))
})

t.test('approval is killed while it waits, then answered, and refunds each order once', async (t) => {
  const p = project(t)
  t.equal((await p.cli([...example('approval'), '--id', 'r'])).code, 4)
  const answers = ['resume', '--answer', 'approve=yes', '--answer', 'review=Say sorry']
  // A run that has only to wait ends at once, too soon for a kill from outside. So it dies as it commits the question.
  writeFiles(p.cwd, {
    'kill.cjs': `const fs = require('node:fs'), { renameSync } = fs
      fs.renameSync = (from, to) => {
        renameSync(from, to)
        const isAsked = to.endsWith('journal.ndjson') && fs.readFileSync(to, 'utf8').includes('"tickets/B42/reply/review"')
        if (isAsked) process.kill(process.pid, 'SIGKILL')
      }`,
  })
  t.match(await p.cli(answers, { nodeOptions: '--require ./kill.cjs' }), { signal: 'SIGKILL' })
  t.ok((await p.records('start')).some(({ id }) => id === 'tickets/B42/reply/review'))
  t.match(await p.cli(['resume', '--answer', 'B42/reply/review=ok']), { code: 4, stderr: /A17\/reply\/review#2 asks/ })
  t.match((await p.cli(['resume', '--answer', 'review#2=ok'])).json, [/sorry about your mug/, /desk/])
  t.equal(p.read('.scratch/r/refunds.ndjson'), '{"order":"A17","dollars":12}\n{"order":"B42","dollars":340}\n')
  assertNoneRepeated(t, await p.records('step'))
})
