import fs from 'node:fs'
import path from 'node:path'
import { readJournal, step } from 'stepbook'
import t from 'tap'
import { harness } from './support/run.js'

const threeSteps = (ran = []) =>
  async function flow() {
    for (const name of ['a', 'b', 'c']) await step(name, () => ran.push(name) && name)
    return 'done'
  }

const linesOf = (file) => fs.readFileSync(file, 'utf8').split(/(?<=\n)/)

t.test('a result is in the journal before the flow sees it', async (t) => {
  const h = harness(t)
  const { output } = await h.run(async () => {
    await step('a', { n: 1 }, ({ n }) => n + 1)
    return JSON.parse(linesOf(h.journal).at(-1))
  })
  t.match(output, { seq: 2, type: 'step', id: 'a', name: 'a', kind: 'step', input: { n: 1 }, output: 2, ms: Number })
})

t.test('a finished run leaves one private file, a latest link and a folder that git ignores', async (t) => {
  const h = harness(t)
  await h.run(threeSteps())
  t.same(fs.readdirSync(h.folder), ['journal.ndjson'])
  t.equal(fs.statSync(h.journal).mode & 0o777, 0o600)
  t.equal(fs.realpathSync(path.join(h.dir, 'latest')), h.folder)
  t.equal(fs.readFileSync(path.join(h.dir, '.gitignore'), 'utf8'), '*\n')
  t.same(
    (await h.records()).map(({ type }) => type),
    ['run', 'step', 'step', 'step', 'end'],
  )
})

t.test('each commit replaces the file, and a reader that stays open sees every line once', async (t) => {
  const h = harness(t)
  const inodes = []
  let reader
  await h.run(async () => {
    reader = fs.openSync(h.journal, 'r')
    for (let i = 0; i < 4; i++) await step('a', () => inodes.push(fs.statSync(h.journal).ino))
  })
  t.ok(inodes.every((inode, i) => inode !== inodes[i + 1]))
  t.equal(fs.readFileSync(reader, 'utf8'), fs.readFileSync(h.journal, 'utf8'))
  fs.closeSync(reader)
})

t.test('a step takes one commit, and steps that are ready together share one', async (t) => {
  const h = harness(t)
  const takeLinks = t.capture(fs, 'linkSync', fs.linkSync)
  const commitsOf = async (work) => (takeLinks(), await work(), takeLinks().length)
  const { output } = await h.run(async () => [
    await commitsOf(() => step('one', () => 1)),
    await commitsOf(() => Promise.all(Array.from({ length: 200 }, (_, i) => step('many', i, () => i)))),
  ])
  t.same(output, [1, 1])
})

t.test('a commit whose rename was lost is recovered from its twin', async (t) => {
  const h = harness(t)
  await h.run(threeSteps())
  const lines = linesOf(h.journal)
  fs.writeFileSync(h.journal, lines.slice(0, 2).join(''))
  fs.writeFileSync(path.join(h.folder, '.twin-0-a'), `${lines.slice(0, 3).join('')}${lines[3].slice(0, 30)}`)
  fs.writeFileSync(path.join(h.folder, '.twin-0-b'), lines.join('').replace('"id":"a"', '"id":"z"'))

  const ran = []
  t.equal((await h.resume(threeSteps(ran))).output, 'done')
  t.same(ran, ['c'], 'the longest twin that continues the journal is taken')
  t.same(fs.readdirSync(h.folder), ['journal.ndjson'])
})

t.test('a torn last line is dropped with a warning', async (t) => {
  const h = harness(t)
  await h.run(threeSteps())
  const lines = linesOf(h.journal)
  fs.writeFileSync(h.journal, lines.slice(0, 3).join('') + lines[3].slice(0, 40))
  t.equal((await readJournal(h.folder)).length, 3)

  const ran = []
  await h.resume(threeSteps(ran))
  t.same(ran, ['c'])
  t.same(await h.warnings(), ['torn_line'])
})

t.test('a last record that lacks only its newline is kept', async (t) => {
  const h = harness(t)
  await h.run(threeSteps())
  fs.writeFileSync(h.journal, linesOf(h.journal).slice(0, 4).join('').trimEnd())
  const ran = []
  await h.resume(threeSteps(ran))
  t.same(ran, [])
  t.equal((await h.records()).length, 6)
})

for (const [damage, change, message] of [
  ['a line that is not JSON', (lines) => lines.with(2, '{"seq":3,oops\n'), /line 3 is damaged: it is not a JSON/],
  ['a missing line', (lines) => lines.toSpliced(1, 1), /line 2 is damaged: its seq is 3/],
  ['a blank line', (lines) => lines.toSpliced(2, 0, '\n'), /line 3 is damaged/],
  ['a line of null', (lines) => lines.with(1, 'null\n'), /line 2 is damaged/],
  ['a step without a result', (lines) => lines.with(1, lines[1].replace('"output"', '"outpot"')), /line 2 is damaged/],
  ['a newer format', (lines) => lines.with(0, lines[0].replace('"v":1', '"v":2')), /line 1 says format version 2/],
]) {
  t.test(`${damage} is refused by its line number, and the file is left as it was`, async (t) => {
    const h = harness(t)
    await h.run(threeSteps())
    const damaged = change(linesOf(h.journal).slice(0, -1)).join('')
    fs.writeFileSync(h.journal, damaged)
    await t.rejects(h.resume(threeSteps()), { name: 'Refusal', message })
    t.equal(fs.readFileSync(h.journal, 'utf8'), damaged)
  })
}

t.test('records and fields of a later version are skipped', async (t) => {
  const h = harness(t)
  await h.run(threeSteps())
  const lines = linesOf(h.journal).slice(0, 3)
  fs.writeFileSync(
    h.journal,
    `${lines.join('').replace('"ms"', '"novel":1,"ms"')}{"seq":4,"type":"novel","at":"2027-01-01"}\n`,
  )
  const ran = []
  await h.resume(threeSteps(ran))
  t.same(ran, ['c'])
})

t.test('without hard links the journal is rewritten, with a warning', async (t) => {
  t.capture(fs, 'linkSync', () => {
    throw Object.assign(new Error('operation not permitted'), { code: 'EPERM' })
  })
  const h = harness(t)
  t.equal((await h.run(threeSteps())).status, 'completed')
  t.same(await h.warnings(), ['no_hard_links'])
  t.equal((await h.records('step')).length, 3)
  t.same(fs.readdirSync(h.folder), ['journal.ndjson'])
})
