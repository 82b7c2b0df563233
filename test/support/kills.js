import assert from 'node:assert/strict'
import { createHash } from 'node:crypto'
import fs from 'node:fs'
import os from 'node:os'
import path from 'node:path'
import { setTimeout as wait } from 'node:timers/promises'
import { CHECKOUT, cli, launch } from './cli.js'

const START = ['--envelope', path.join(CHECKOUT, 'fixtures/chaos/envelope.json'), '--id', 'chaos']
const LONGEST_LIFE_MS = 120

/** Kills real runs with SIGKILL at seeded moments, this many times in all, and checks every one. Gives the runs it took. */
export async function survivesKills(kills, seed) {
  const expected = await inScratch(async (cwd) => (await cli(START, { cwd })).json)
  let runs = 0
  for (let left = kills; left > 0; runs++) {
    left -= await inScratch((cwd) => killUntilDone(cwd, left, `${seed} ${runs}`, expected))
  }
  return runs
}

async function killUntilDone(cwd, most, seed, expected) {
  const read = (file) => (fs.existsSync(path.join(cwd, file)) ? fs.readFileSync(path.join(cwd, file), 'utf8') : '')
  const linesOf = (file) => read(file).split('\n').slice(0, -1)
  const journal = '.stepbook/runs/chaos/journal.ndjson'
  let before = { journal: '', finished: [], ran: 0 }

  for (let kills = 0; ; kills++) {
    const { child, done } = launch(before.journal === '' ? START : ['resume', 'chaos'], { cwd })
    const life = (createHash('sha256').update(`${seed} ${kills}`).digest()[0] / 256) * LONGEST_LIFE_MS
    if (kills < most) child.stderr.once('data', () => wait(life).then(() => child.kill('SIGKILL')))
    const result = await done

    const ran = linesOf('ran.log')
    assert.ok(read(journal).startsWith(before.journal), 'a committed record was lost')
    assert.match(read(journal), /^$|\n$/, 'the journal is torn')
    assert.deepEqual(
      ran.slice(before.ran).filter((mark) => before.finished.includes(mark)),
      [],
      'a finished step ran again',
    )
    const sent = ran.filter((mark) => mark.startsWith('once'))
    assert.equal(new Set(sent).size, sent.length, 'a once step ran twice')

    if (result.signal === null) {
      assert.equal(result.code, 0, result.stderr)
      assert.deepEqual(result.json, expected)
      return kills
    }
    const finished = linesOf(journal).flatMap((line) => JSON.parse(line).output?.mark ?? [])
    before = { journal: read(journal), finished, ran: ran.length }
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
