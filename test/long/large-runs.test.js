// A run must be able to read what it wrote, however much or however deep that is.
import fs from 'node:fs'
import path from 'node:path'
import { mapSteps, readJournal, step } from 'stepbook'
import t from 'tap'
import { readLazily } from '#lib/run/store/read.js'
import { flowOf, project } from '../support/project.js'
import { harness } from '../support/run.js'

t.test(
  'a journal is resumed, shown, listed, printed and forked by a process with less memory than its size',
  async (t) => {
    const p = project(t, {
      'flow.ts': flowOf(`
      let total = 0
      for (let i = 0; i < 400; i++) total += (await step('page', i, () => String(i).padEnd(250_000, 'x'))).length
      await step('last', () => fs.existsSync('died') || (fs.writeFileSync('died', ''), process.kill(process.pid, 'SIGKILL')))
      return total`),
    })
    await p.run(['--id', 'r', '-q'])
    const small = (...args) => p.cli(args, { nodeOptions: '--max-old-space-size=64' })
    t.match((await small('ls', '--json')).json, [{ status: 'crashed' }])
    t.equal((await small('show', 'r', '--json')).json.step_count, 400)
    t.match((await small('show', 'r', 'page#400', '--json')).json.output, /^399x/)
    t.match((await small('logs', 'r')).stdout, 'page#400')
    t.equal((await small('resume', 'r', '-q')).json, 1e8)
    t.equal((await small('fork', 'r', '--from', 'last', '-q')).json, 1e8)
  },
)

t.test('lines that span chunks are read whole, and a value that has changed on disk is not taken', async (t) => {
  const h = harness(t)
  const texts = [10, 3000, 250_000, 100_000].map((length) => '\u0001é'.repeat(length / 4))
  await h.run(() => Promise.all(texts.map((text) => step('a', text, (given) => given))))
  const [eager, lazy] = [await readJournal(h.folder), await readLazily(h.folder)]
  t.ok(eager.slice(1, -1).every(({ output }, at) => output === texts[at]))
  t.ok(JSON.stringify(lazy) === JSON.stringify(eager))

  fs.truncateSync(h.journal, 2000)
  t.throws(() => lazy[2].output, { code: 'damaged_journal' })
})

t.test('a list whose results together are too large for one value is stored in parts', async (t) => {
  const h = harness(t)
  const ran = []
  const flow = async () => {
    const pages = await mapSteps('pages', [0, 1, 2], (index) => ran.push(index) && [index, 'x'.repeat(90 * 2 ** 20)])
    return pages.map(([index, text]) => [index, text.length >> 20])
  }
  const expected = [0, 1, 2].map((index) => [index, 90])
  t.strictSame((await h.run(flow)).output, expected)
  await h.crashAfter()
  t.strictSame((await h.resume(flow)).output, expected)
  t.equal(ran.length, 3)
})

t.test('a text that is too long only once it is escaped is refused by name', async (t) => {
  const { error } = await harness(t).run(() => step('a', () => ({ dump: '\0'.repeat(1e8) })))
  t.match(error, { code: 'unstorable', message: /output\.dump is larger than 512 MiB as JSON/ })
})

t.test('zeros at the end of a journal are a torn line, and zeros within it are damage', async (t) => {
  const h = harness(t)
  const flow = () => step('a', () => 1)
  await h.run(flow)
  await h.crashAfter()
  const { size } = fs.statSync(h.journal)
  fs.truncateSync(h.journal, size + 20e6)
  fs.appendFileSync(h.journal, '\n')
  await t.rejects(h.resume(flow), { code: 'damaged_journal', message: /line 3/ })
  fs.truncateSync(h.journal, size + 300e6)
  fs.writeSync(fs.openSync(h.journal, 'r+'), '\0', size + 20e6)
  t.equal((await h.resume(flow)).output, 1)
  t.same(await h.warnings(), ['torn_line'])
})

t.test('steps nest deeply, one too deep is an error, and reports still open', async (t) => {
  const flow = flowOf(
    'const down = (n) => step("s", () => n && down(n - 1)); return [await down(1200), await down(2000).catch((e) => e.code)]',
  )
  const p = project(t, { 'flow.ts': flow })
  t.strictSame((await p.run(['-q'])).json, [0, 'too_deep'])
  t.match(await p.cli(['show']), { code: 0, stdout: /201 deeper steps are left out/ })
  for (const args of [['show', '--json'], ['graph'], ['show', '--html', path.join(p.cwd, 'run.html')]]) {
    t.has(await p.cli(args), { code: 0 }, args.join(' '))
  }
})

t.test('an error with endless causes, or a message too long to store, is still recorded', async (t) => {
  let wrapped = new Error('first')
  for (let i = 0; i < 20_000; i++) wrapped = { cause: wrapped }
  for (const error of [new Error('deep', { cause: wrapped }), new Error('\0'.repeat(1e8))]) {
    t.has(await harness(t).run(() => step('a', () => Promise.reject(error))), {
      status: 'failed',
      error: { name: 'Error' },
    })
  }
})
