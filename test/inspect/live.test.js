import fs from 'node:fs'
import t from 'tap'
import { agent, ask, step } from 'stepbook'
import { LiveJournal } from '#lib/inspect/live.js'
import { segmentsOf } from '#lib/inspect/segments.js'
import { startOf } from '#lib/inspect/tree.js'
import { Journal, recover } from '#lib/journal.js'
import { Lock } from '#lib/run/store/lock.js'
import { loadRun } from '#lib/run/store/loaded-run.js'
import { harness, until } from '../support/run.js'

const threeSteps = async () => {
  for (const name of ['a', 'b', 'c']) await step(name, () => `${name} ✓`)
}

t.test('a journal that arrives a few bytes at a time reads as it does whole', async (t) => {
  const h = harness(t)
  await h.run(threeSteps)
  const [whole, expected] = [fs.readFileSync(h.journal), await h.records()]
  const firstLine = whole.indexOf('\n') + 1
  fs.truncateSync(h.journal, firstLine)

  const live = new LiveJournal(h.journal)
  const { records } = await live.read()
  for (let at = firstLine; at < whole.length; at += 37) {
    fs.appendFileSync(h.journal, whole.subarray(at, at + 37))
    await Promise.all([live.read(), live.read()])
  }
  t.strictSame(records, expected, 'into the same list')
  t.hasStrict(await live.read(), { status: 'completed', stepIds: ['a', 'b', 'c'], damage: undefined })
})

t.test('a last record counts without its newline', async (t) => {
  const h = harness(t)
  await h.run(threeSteps)
  fs.truncateSync(h.journal, fs.statSync(h.journal).size - 1)
  const live = new LiveJournal(h.journal)
  t.equal((await live.read()).status, 'completed')
  fs.appendFileSync(h.journal, '\n')
  t.hasStrict(await live.read(), { status: 'completed', damage: undefined })
})

t.test('a line that is longer than one read is read whole', async (t) => {
  const h = harness(t)
  await h.run(threeSteps)
  await h.crashAfter()
  const { length } = await h.records()
  const warning = { seq: length + 1, type: 'warn', at: new Date(), code: 'long', message: 'x'.repeat(3_000_000) }
  fs.appendFileSync(h.journal, `${JSON.stringify(warning)}\n`)
  t.equal((await new LiveJournal(h.journal).read()).runLevelRecords.at(-1).message.length, 3_000_000)
})

t.test('a journal that is truncated, replaced or repaired is read again', async (t) => {
  const h = harness(t)
  await h.run(threeSteps)
  const live = new LiveJournal(h.journal)
  await live.read()

  await h.crashAfter(({ id }) => id === 'a')
  t.strictSame((await live.read()).stepIds, ['a'])

  fs.rmSync(h.folder, { recursive: true })
  await h.run(() => step('other', () => 'long enough to pass the old end'.repeat(20)))
  t.strictSame((await live.read()).stepIds, ['other'])

  const whole = fs.readFileSync(h.journal)
  fs.appendFileSync(h.journal, 'garbage\n')
  t.match(await live.read(), { stepIds: ['other'], damage: /line \d is damaged: it is not a JSON record/ })
  fs.writeFileSync(h.journal, whole.toString().replace('"type":"end"', 'garbage'))
  t.hasStrict(segmentsOf(await live.read()), [{ ending: 'damaged' }], 'which is not called a crash')
  fs.writeFileSync(h.journal, whole)
  t.equal((await live.read()).damage, undefined)

  fs.writeFileSync(h.journal, 'garbage\n')
  await t.rejects(live.read(), { code: 'damaged_journal', message: /line 1/ })
})

t.test('a crashed run is charged what it had reserved, as the command line has it', async (t) => {
  const h = harness(t, { turns: [{ text: 'Hello.' }] })
  await h.run(() => agent('greet', { prompt: 'Hi' }))
  await h.crashAfter(({ type, kind }) => type === 'start' && kind === 'model')
  const spend = (await new LiveJournal(h.journal).read()).history.spend
  t.equal(spend.rounds, 1)
  t.strictSame(spend, (await loadRun(h.journal)).history.spend)
})

t.test('a crashed run stays so while a resume replays it, so that the time between is not counted', async (t) => {
  const h = harness(t)
  await h.run(threeSteps)
  await h.crashAfter(({ id }) => id === 'b')
  fs.linkSync(h.journal, `${h.folder}/.twin-dead-a`)
  const lock = await Lock.acquire(h.folder)
  t.teardown(() => lock.release())
  const live = new LiveJournal(h.journal)
  const endings = async () => segmentsOf(await live.read()).map(({ ending }) => ending)

  const journal = new Journal(h.journal, lock, await recover(h.journal, lock.token, () => undefined), { onCommit() {} })
  t.strictSame(await endings(), ['crashed'])
  journal.append({ type: 'resume' })
  await journal.committed()
  t.strictSame(await endings(), ['crashed', 'running'])
  await journal.close()
})

t.test('a step starts when it was called, though its start record comes later', async (t) => {
  const h = harness(t)
  const isRecorded = async () => (await h.records()).some(({ type }) => type === 'start')
  await h.run(() => step('slow', () => until(() => fs.existsSync(h.journal) && isRecorded())))
  const liveRun = await new LiveJournal(h.journal).read()
  const [, start] = liveRun.records
  t.ok(startOf(liveRun, liveRun.history.get('slow')) < Date.parse(start.at))
})

t.test('each process of a run is a segment, with how it ended', async (t) => {
  const h = harness(t)
  const flow = () => threeSteps().then(() => ask('go', 'Go on?'))
  await h.run(flow)
  await h.crashAfter(({ id }) => id === 'b')
  await h.resume(flow)
  await h.resume(flow, { answers: { go: true } })
  const segments = segmentsOf(await new LiveJournal(h.journal).read())
  t.strictSame(
    segments.map(({ ending }) => ending),
    ['crashed', 'waiting', 'completed'],
  )
  const times = segments.flatMap(({ from, to }) => [from, to])
  t.strictSame(times, times.toSorted())
})
