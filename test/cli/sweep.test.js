import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import t from 'tap'
import { isRunning, pidsIn } from '../support/processes.js'
import { needs } from '../support/programs.js'
import { flowOf, project } from '../support/project.js'
import { ROOMY, writeFiles } from '../support/run.js'
import { linesOf, statusesOf, SWEEP, sweepOf } from '../support/sweep.js'

t.test('each input has its own run and files, and a second call does only what is left', async (t) => {
  const body = `
    await step('first', () => { note('first ' + input); fs.appendFileSync('data.txt', input) })
    await step('second', () => { if (input === 'b' && !has('mended')) throw new Error('not yet') })
    return fs.readFileSync('data.txt', 'utf8')`
  const p = sweepOf(t, body, { 'in.ndjson': linesOf('a', 'b', 'a'), 'data.txt': 'seen:' })
  const first = await p.cli(SWEEP)
  t.equal(first.code, 1)
  t.match(first.json, [
    { line: 1, input: 'a', status: 'completed', output: 'seen:a' },
    { line: 2, input: 'b', status: 'failed', reason: 'not yet' },
    { line: 3, input: 'a', status: 'completed', output: 'seen:a' },
  ])
  t.match(first.stderr, /^Sweep .*\n +to run +3 of 3\n +at worst .*\nEach run works in its own copy/)
  t.match(first.stderr, /\n2 +\S+ +"b" +failed .* not yet\n.*: 2 completed, 1 failed\n.*same command again/s)
  t.equal(p.read('data.txt'), 'seen:')
  t.match((await p.cli(['ls'])).stdout, /\nsweep-\w+-\* +flow.ts +completed +2 runs of a sweep/)

  p.put('mended')
  writeFiles(p.cwd, { 'in.ndjson': linesOf('c', 'a', 'a', 'b') })
  const second = await p.cli(SWEEP)
  t.match(second, { code: 0, stderr: /to run +2 of 4/ })
  t.same(
    second.json.map(({ output }) => output),
    ['seen:c', 'seen:a', 'seen:a', 'seen:b'],
  )
  t.same(p.noted(), ['first a', 'first a', 'first b', 'first c'])

  writeFiles(p.cwd, { 's.json': [] })
  t.match(await p.cli([...SWEEP, '--model', 'scripted:s.json']), { code: 2, stderr: /has run with the model.*--id/ })
})

t.test('a sweep whose flow has been edited is refused, unless its results are to be kept', async (t) => {
  const flow = flowOf("return step('say', () => word)", "import { word } from './words/index.js'")
  const words = { 'words/index.ts': "export * from './word'", 'words/word.ts': "export const word = 'old'" }
  const p = project(t, { 'flow.ts': flow, 'in.ndjson': linesOf(1), ...words })
  const [{ id }] = (await p.cli(SWEEP)).json

  writeFiles(p.cwd, { 'words/word.ts': "export const word = 'new'", 'in.ndjson': linesOf(1, 2) })
  t.match(await p.cli(SWEEP), { code: 2, stdout: /^$/, stderr: /edited since 1 of.*--id.*--keep-results/s })
  const kept = await p.cli([...SWEEP, '--keep-results', '-q'])
  t.match(kept, { code: 0, stderr: /1 of the runs began with an earlier version/ })
  t.strictSame(
    kept.json.map(({ output, flow_changed }) => [output, flow_changed]),
    [
      ['old', true],
      ['new', undefined],
    ],
  )

  const journal = `.stepbook/runs/${id}/journal.ndjson`
  const [header] = p.read(journal).split('\n')
  writeFiles(p.cwd, { [journal]: linesOf({ ...JSON.parse(header), flow_digest: undefined }) })
  const older = await p.cli(SWEEP)
  t.match(older, { code: 0, stderr: /1 of the runs have no record of their code/ }, 'a run with no digest resumes')
})

t.test('an edit while a sweep is running lets no further run use the new code', async (t) => {
  const edit = "fs.appendFileSync(import.meta.filename, '// edited\\n')"
  const inStep = sweepOf(t, `await step('edit', () => ${edit})`, { 'in.ndjson': linesOf(1, 2) })
  t.match(await inStep.cli([...SWEEP, '--jobs', '1']), {
    code: 1,
    json: [{ status: 'completed' }, { status: 'pending', reason: /edited while/ }],
  })

  const flow = flowOf('return 1', `if (process.argv.includes('resume')) ${edit}`)
  const atLoad = project(t, { 'flow.ts': flow, 'in.ndjson': linesOf(1) })
  t.match(await atLoad.cli(SWEEP), { code: 1, json: [{ reason: /edited while/ }] })
})

t.test('a bad line or flag is refused before anything is written', async (t) => {
  const p = sweepOf(t, '', { 'in.ndjson': '1\noops\n' })
  t.match(await p.cli(SWEEP), { code: 2, stderr: /in.ndjson:2:1: syntax error/ })
  t.match(await p.cli([...SWEEP, '--jobs', '0']), { code: 2, stderr: /--jobs must be/ })
  t.notOk(p.has('.stepbook'))
})

t.test(
  'in git each run has a worktree with the files as they are, and the checkout is left unchanged',
  needs('git'),
  async (t) => {
    const body = `return step('look', () => {
    fs.writeFileSync('made.txt', '')
    return [fs.readFileSync('a.txt', 'utf8'), fs.existsSync('new.txt'), fs.existsSync('big.bin')]
  })`
    const p = sweepOf(t, body, { 'in.ndjson': linesOf(1, 2), 'a.txt': 'old', '.gitignore': '*.bin', 'big.bin': '' })
    const git = (...args) =>
      execFileSync('git', ['-c', 'user.name=t', '-c', 'user.email=t@localhost', ...args], { cwd: p.cwd }).toString()
    for (const args of [
      ['init', '-q'],
      ['add', '.'],
      ['commit', '-qm', 'first'],
    ])
      git(...args)
    writeFiles(p.cwd, { 'a.txt': 'edited', 'new.txt': '' })

    const { json, stderr } = await p.cli(SWEEP)
    t.match(json, Array(2).fill({ output: ['edited', true, false] }))
    t.match(stderr, 'its own git worktree, without what git ignores: big.bin.')
    t.equal(git('status', '--porcelain'), ' M a.txt\n?? new.txt\n')
    t.ok(json.every(({ workspace }) => fs.existsSync(path.join(workspace, 'made.txt'))))

    fs.rmSync(path.join(p.cwd, '.stepbook'), { recursive: true })
    t.equal((await p.cli(SWEEP)).code, 0, 'it starts afresh once its runs are deleted')
  },
)

t.test('aborted and waiting runs are left as they are, with the commands that continue them', async (t) => {
  const body = `if (input === 'ask') return ask('ok', 'Go on?'); for (;;) await step('more', () => 1)`
  const p = sweepOf(t, body, { 'in.ndjson': linesOf('ask', 'loop'), 'envelope.json': { ...ROOMY, max_steps: 2 } })
  const first = await p.cli(SWEEP)
  t.same([first.code, statusesOf(first)], [3, ['waiting', 'aborted']])
  const [waiting, aborted] = first.json
  t.match(first.stderr, `resume ${waiting.id} --answer ok=VALUE`)
  t.match(first.stderr, `resume ${aborted.id} --envelope envelope.json --override REASON`)

  t.equal((await p.cli(['resume', waiting.id, '--answer', 'ok=go'])).code, 0)
  writeFiles(p.cwd, { 'envelope.json': { ...ROOMY, max_steps: 50 } })
  t.same((await p.cli(SWEEP)).json[1], aborted, 'a roomier envelope gives it nothing')
})

t.test('a run whose resume is refused says why', async (t) => {
  const body = `await step('a', has('changed'), () => 1); await step('b', () => { throw new Error('no') })`
  const p = sweepOf(t, body, { 'in.ndjson': linesOf(1) })
  await p.cli(SWEEP)
  p.put('changed')
  t.match(await p.cli([...SWEEP, '-q']), { code: 1, json: [{ reason: /--keep a/ }] })
})

const HELD = `await step('pid', () => note(process.pid))
  await step('held', async (_, { signal }) => { while (!has('go')) await wait(10, null, { signal }) })`

t.test('Ctrl-C interrupts the runs in progress, and starts no more than --jobs', async (t) => {
  const p = sweepOf(t, HELD, { 'in.ndjson': linesOf(1, 2, 3) })
  const { child, done } = p.start([...SWEEP, '--jobs', '2'])
  const pids = await pidsIn(p.notes, 2)
  child.kill('SIGINT')
  const stopped = await done
  t.same([stopped.code, statusesOf(stopped)], [130, ['interrupted', 'interrupted', 'pending']])
  t.same(pids.filter(isRunning), [])

  p.put('go')
  t.equal((await p.cli(SWEEP)).code, 0)
  t.equal(p.noted().length, 3)
})

t.test('runs outlive a sweep that is killed, and the next call waits for them', async (t) => {
  const p = sweepOf(t, HELD, { 'in.ndjson': linesOf(1, 2) })
  t.teardown(() =>
    p
      .noted()
      .filter(isRunning)
      .forEach((pid) => process.kill(Number(pid), 'SIGKILL')),
  )
  const { child, done } = p.start([...SWEEP, '--jobs', '1'])
  await pidsIn(p.notes, 1)
  child.kill('SIGKILL')
  await done

  const again = p.start(SWEEP)
  await pidsIn(p.notes, 2)
  p.put('go')
  t.same(statusesOf(await again.done), ['completed', 'completed'])
  t.equal(p.noted().length, 2)
})
