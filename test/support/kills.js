import assert from 'node:assert/strict'
import { createHash } from 'node:crypto'
import fs from 'node:fs'
import os from 'node:os'
import path from 'node:path'
import { setTimeout as wait } from 'node:timers/promises'
import { CHECKOUT, launch } from './cli.js'

export const FLOW = path.join(CHECKOUT, 'fixtures/chaos/flow.js')
export const ENVELOPE = path.join(CHECKOUT, 'fixtures/chaos/envelope.json')
const JOURNAL = '.stepbook/runs/chaos/journal.ndjson'

/** Starts or resumes the run with the real command, which first prints when it has opened the run. */
export function byCommand(cwd, isNew) {
  const args = isNew ? ['--envelope', ENVELOPE, '--id', 'chaos'] : ['resume', 'chaos', '--flow', FLOW]
  const launched = launch(args, { cwd })
  const killAt = (share) =>
    launched.child.stderr.once('data', () => wait(share * 120).then(() => launched.child.kill('SIGKILL')))
  return { ...launched, killAt }
}

/**
 * Kills real runs with SIGKILL at seeded moments, this many times in all, and checks every one. Returns the runs that
 * it took, and how many of the killed processes had added to their journals.
 */
export async function survivesKills(kills, seed, start = byCommand) {
  const expected = await inScratch(async (cwd) => {
    const { json: output } = await byCommand(cwd, true).done
    const requests = fs.readFileSync(path.join(cwd, 'ran.log'), 'utf8').split('\n').filter(isRequest)
    assert.ok(
      requests.some((mark) => mark.includes('/compact')),
      'the flow no longer compacts a thread',
    )
    const lines = fs.readFileSync(path.join(cwd, JOURNAL), 'utf8').trim().split('\n')
    return { output, requests, reserved: reservationsIn(lines.map((line) => JSON.parse(line))) }
  })
  const tally = { runs: 0, kills: 0, afterWriting: 0 }
  for (; tally.kills < kills; tally.runs++) {
    await inScratch((cwd) => killUntilDone(cwd, { most: kills, seed, start, expected }, tally))
  }
  return tally
}

function isRequest(mark) {
  return mark.startsWith('request ')
}

function reservationsIn(records) {
  const starts = records.filter(({ type, model }) => type === 'start' && model === 'chaos:digest')
  return starts.map(({ id, reserved }) => `${id} ${JSON.stringify(reserved)}`)
}

async function killUntilDone(cwd, { most, seed, start, expected }, tally) {
  const read = (file) => (fs.existsSync(path.join(cwd, file)) ? fs.readFileSync(path.join(cwd, file), 'utf8') : '')
  const linesOf = (text) => text.split('\n').slice(0, -1)
  let before = { journal: '', finished: [], ran: 0 }

  for (;;) {
    const roll = createHash('sha256').update(`${seed} ${tally.runs} ${tally.kills}`).digest()
    const { done, killAt } = start(cwd, before.journal === '', roll[2] / 256)
    if (tally.kills < most) killAt(roll.readUInt16BE() / 65536)
    const result = await done

    const ran = linesOf(read('ran.log'))
    const journal = read(JOURNAL)
    assert.ok(journal.startsWith(before.journal), 'a committed record was lost')
    assert.match(journal, /^$|\n$/, 'the journal is torn')
    assert.deepEqual(
      ran.slice(before.ran).filter((mark) => before.finished.includes(isRequest(mark) ? mark.split(' ')[1] : mark)),
      [],
      'a finished step ran again',
    )
    const sent = ran.filter((mark) => mark.startsWith('once'))
    assert.equal(new Set(sent).size, sent.length, 'a once step ran twice')

    const requests = ran.filter(isRequest)
    assert.deepEqual(
      requests.filter((mark) => !expected.requests.includes(mark)),
      [],
      'a request differs from that of a run that was not killed',
    )
    const records = linesOf(journal).map((line) => JSON.parse(line))
    const reserved = reservationsIn(records)
    assert.deepEqual(
      reserved.filter((each) => !expected.reserved.includes(each)),
      [],
      'a reservation differs from that of a run that was not killed',
    )
    assert.ok(requests.length <= reserved.length, 'a request was sent before its reservation was on disk')

    if (result.signal === null) {
      assert.equal(result.code, 0, result.stderr)
      assert.deepEqual(result.json, expected.output)
      assert.ok(requests.length <= records.at(-1).spend.rounds, 'a request was not charged')
      return
    }
    assert.equal(result.signal, 'SIGKILL', result.stderr)
    tally.kills++
    if (journal !== before.journal) tally.afterWriting++
    const finished = records.filter(({ type }) => type === 'step').map(({ id, output }) => output?.mark ?? id)
    before = { journal, finished, ran: ran.length }
  }
}

async function inScratch(work) {
  const cwd = fs.mkdtempSync(path.join(os.tmpdir(), 'stepbook-kills-'))
  try {
    return await work(cwd)
  } finally {
    fs.rmSync(cwd, { recursive: true, force: true })
  }
}
