import fs from 'node:fs'
import path from 'node:path'
import t from 'tap'
import { ROOMY, until, writeFiles } from '../support/run.js'
import { linesOf, statusesOf, SWEEP, sweepOf } from '../support/sweep.js'

const IN_PROCESS = [...SWEEP, '--in-process']
const outputsOf = ({ json }) => json.map(({ output }) => output)

t.test('the runs share the process and the workspace, and each has its own module variables', async (t) => {
  const body = `console.log('chatter')
    seen.push(input)
    await step('read', () => wait(1))
    return { pid: process.pid, seen, calls: ++counter.calls, data: fs.readFileSync('data.txt', 'utf8') }`
  const files = {
    'in.ndjson': linesOf(1, 2, 3),
    'counter.ts': 'export const counter = { calls: 0 }',
    'work/data.txt': 'shared',
  }
  const p = sweepOf(t, body, files, "import { counter } from './counter.js'; const seen = []")
  const { child, done } = p.start([...IN_PROCESS, '--workspace', 'work'])
  const ended = await done
  t.match(ended, { code: 0, stderr: /chatter/ })
  t.strictSame(
    outputsOf(ended),
    [1, 2, 3].map((n) => ({ pid: child.pid, seen: [n], calls: 1, data: 'shared' })),
  )
  t.notOk(p.has('.stepbook/worktrees'))
})

t.test('a case that throws, crashes, exits or hangs fails alone, and runs again in the next call', async (t) => {
  const body = `await step('first', () => note(input))
    if (input === 'hang' && !has('fixed')) await new Promise(() => {})
    return step('second', async (_, { signal }) => {
      if (has('fixed')) return input
      if (input === 'throw') throw new Error('thrown')
      if (input === 'exit') process.exit(0)
      if (input === 'chdir') process.chdir('..')
      if (input === 'reject') await (Promise.reject(new Error('stray')), wait(1))
      if (input === 'crash') await (setTimeout(() => { throw new Error('from a timer') }), wait(1e6, null, { signal }))
      return input
    })`
  const inputs = ['throw', 'crash', 'exit', 'chdir', 'hang', 'reject', 'fine']
  const p = sweepOf(t, body, { 'in.ndjson': linesOf(...inputs) })
  const first = await p.cli(IN_PROCESS)
  t.equal(first.code, 1)
  t.match(first.json, [
    ...[/thrown/, /from a timer/, /process.exit\(0\)/, /process.chdir/, /nothing will ever settle/].map((reason) => ({
      status: 'failed',
      reason,
    })),
    { output: 'reject' },
    { output: 'fine' },
  ])
  const warned = first.json.filter(({ id }) => p.read(`.stepbook/runs/${id}/journal.ndjson`).includes('unhandled_rej'))
  t.same(
    warned.map(({ input }) => input),
    ['reject'],
  )

  p.put('fixed')
  t.same(outputsOf(await p.cli(IN_PROCESS)), inputs)
  t.same(p.noted(), inputs.toSorted())
})

t.test('an exit that belongs to no run is not reported as success', async (t) => {
  const topLevel = "setInterval(() => has('begun') && process.exit(0), 5)"
  const body = "fs.writeFileSync(outside + '/begun', ''); await step('long', () => wait(1e6))"
  const p = sweepOf(t, body, { 'in.ndjson': linesOf(1) }, topLevel)
  t.match(await p.cli(IN_PROCESS), { code: 1, stderr: /exited in the middle of the sweep/ })
})

t.test('after Ctrl-C, a second Ctrl-C or a kill, no finished step runs again', async (t) => {
  const body = `onStop('tidy', () => has('slow stop') && (note('stopping'), wait(1e6)), { timeoutSeconds: 1000 })
    await step('first', () => note(input))
    await step('held', async (_, { signal }) => {
      console.error('holding')
      while (input > 1 && !has('go')) await wait(10, null, { signal })
    })`
  const p = sweepOf(t, body, { 'in.ndjson': linesOf(1, 2, 3, 4) })
  const startUntilHeld = async (count) => {
    const started = p.start([...IN_PROCESS, '--jobs', '2'])
    await until(() => started.output.stderr.match(/holding/g)?.length === count)
    return started
  }

  const first = await startUntilHeld(3)
  first.child.kill('SIGINT')
  const stopped = await first.done
  t.same([stopped.code, statusesOf(stopped)], [130, ['completed', 'interrupted', 'interrupted', 'pending']])

  const second = await startUntilHeld(2)
  second.child.kill('SIGKILL')
  await second.done

  p.put('slow stop')
  const third = await startUntilHeld(2)
  third.child.kill('SIGINT')
  await until(() => p.noted().includes('stopping'))
  third.child.kill('SIGINT')
  t.equal((await third.done).code, 130)

  p.put('go')
  t.equal((await p.cli(IN_PROCESS)).code, 0)
  t.same(p.noted().filter(Number), ['1', '2', '3', '4'])
})

t.test("a limit on the flow's own model holds over all the runs", async (t) => {
  const model = `const traffic = (globalThis.traffic ??= { now: 0, most: 0, begun: 0 })
    const model = { name: 'own', concurrency: 1, async generate() {
      traffic.most = Math.max(traffic.most, ++traffic.now)
      while (traffic.begun < 3) await wait(5)
      await wait(20)
      traffic.now--
      return { parts: [{ type: 'text', text: 'hi' }], stop: 'end', usage: { inputTokens: 1, outputTokens: 1 } }
    } }`
  const body = "traffic.begun++; await stepbook.generate('ask', { prompt: 'hi', model }); return traffic.most"
  const p = sweepOf(t, body, { 'in.ndjson': linesOf(1, 2, 3) }, model)
  t.same(outputsOf(await p.cli(IN_PROCESS)), [1, 1, 1])
})

t.test("--requests-per-minute holds the sweep's model over all the runs", async (t) => {
  const body = "note(input); await stepbook.generate('ask', { prompt: 'hi' })"
  const files = { 'in.ndjson': linesOf(1, 2, 3), 's.json': [{ text: 'hi' }] }
  const p = sweepOf(t, body, { ...files, 'envelope.json': { ...ROOMY, model: 'scripted:s.json' } })
  const { child, output, done } = p.start([...IN_PROCESS, '--requests-per-minute', '0.01'])
  await until(() => p.noted().length === 3 && /^completed/m.test(output.stderr))
  child.kill('SIGINT')
  const { json } = await done
  t.same(json.map(({ spend }) => spend.rounds).sort(), [0, 0, 1])
})

t.test('an edit while the sweep is running lets no further run use the new code', async (t) => {
  const edit = "await step('edit', () => fs.appendFileSync('flow.ts', '// edited'))"
  const p = sweepOf(t, edit, { 'in.ndjson': linesOf(1, 2) })
  t.match(await p.cli([...IN_PROCESS, '--jobs', '1']), {
    code: 1,
    json: [{ status: 'completed' }, { status: 'pending', reason: /edited while/ }],
  })
})

t.test('a run that has its own workspace is never resumed in the shared one', async (t) => {
  const body = "await step('write', () => { if (!has('fixed')) throw new Error('no'); fs.writeFileSync('made', '') })"
  const p = sweepOf(t, body, { 'in.ndjson': linesOf(1) })
  const [{ workspace }] = (await p.cli(SWEEP)).json
  p.put('fixed')
  t.match(await p.cli(IN_PROCESS), { code: 2, stderr: /began in another workspace/ })
  await p.cli(SWEEP)
  t.same([fs.existsSync(path.join(workspace, 'made')), p.has('made')], [true, false])

  writeFiles(p.cwd, { 'in.ndjson': linesOf(1, 2) })
  t.equal((await p.cli(IN_PROCESS)).code, 0, 'once it has finished, the rest can share')
})

t.test('flags that cannot be honoured are refused before anything is written', async (t) => {
  const p = sweepOf(t, '', { 'in.ndjson': linesOf(1) })
  const refusals = [
    [['--in-process', '--snapshots'], /--in-process cannot go with --snapshots/],
    [['--max-usd', '1', '--target', 'lab'], /--max-usd cannot go with --target/],
    [['--otlp', '--target', 'lab'], /--otlp cannot go with --target/],
    [['--otlp'], /spans have nowhere to go/],
    [['--max-usd', '$5'], /--max-usd is "\$5"/],
    [['--requests-per-minute', '5'], /needs --in-process/],
    [['--in-process', '--requests-per-minute', '5'], /it has none/],
  ]
  for (const [flags, stderr] of refusals) t.match(await p.cli([...SWEEP, ...flags]), { code: 2, stderr })
  t.notOk(p.has('.stepbook'))
})

t.test('a sweep warns of runs that its file no longer has, and of those that keep an older envelope', async (t) => {
  const p = sweepOf(t, `if (input === 1) throw new Error('no')`, { 'in.ndjson': linesOf(1, 2) })
  const first = await p.cli(IN_PROCESS)
  t.notMatch((await p.cli(IN_PROCESS)).stderr, /another envelope|not in this file/)
  writeFiles(p.cwd, { 'in.ndjson': linesOf(1, 3), 'envelope.json': { ...ROOMY, flow: 'flow.ts', max_rounds: 7 } })
  const { stderr } = await p.cli(IN_PROCESS)
  t.match(stderr, '1 of the unfinished runs began under another envelope')
  t.equal(stderr.match(/another envelope/g).length, 1)
  t.match(stderr, `until you prune them: ${first.json[1].id}.`)

  const shared_budget = { name: 'team', max_usd: 5 }
  writeFiles(p.cwd, { 'envelope.json': { ...ROOMY, flow: 'flow.ts', shared_budget } })
  t.match((await p.cli([...IN_PROCESS, '--quiet'])).stderr, '1 of the unfinished runs began under another envelope')
})
