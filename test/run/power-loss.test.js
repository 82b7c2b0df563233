// PROPERTY_SEED and PROPERTY_RUNS vary this.
import assert from 'node:assert/strict'
import { createHash } from 'node:crypto'
import fs from 'node:fs'
import path from 'node:path'
import t from 'tap'
import { recordMoments } from '../support/power-cuts.js'

const { resumeFlow, runFlow, step } = await import('stepbook')
const { ROOMY, scratch } = await import('../support/run.js')

const SEED = process.env.PROPERTY_SEED ?? '1'
const CUTS_A_MOMENT = Number(process.env.PROPERTY_RUNS ?? 2)
let drawn = 0
const random = () => createHash('sha256').update(`${SEED} ${drawn++}`).digest().readUInt32BE() / 2 ** 32

/** No body returns the same twice, so a result that is seen again was not lost. `effects` are those of a once step. */
function flowWith(seen, effects) {
  const see = async (name, length, options) => {
    const body = () => (options && effects.push(name), `${name} ${random()} `.padEnd(length, '.'))
    seen.set(name, await step(name, body, options))
  }
  return async () => {
    await see('first', 10)
    await Promise.all(['a', 'b', 'c'].map((name) => see(name, 3000)))
    await step('parent', async () => {
      await see('large', 300_000)
      await see('pay', 10, { once: { recover: () => (effects.length > 0 ? 'found' : undefined) } })
    })
    await see('last', 10)
  }
}

/** Starts or resumes the run in this folder, and requires that it keeps all that an earlier process had seen and done. */
async function goOn(root, earlier, now = { seen: new Map(), effects: [...earlier.effects] }) {
  const options = { id: 'r', dir: path.join(root, 'new/store'), workspace: root, envelope: ROOMY }
  const journal = path.join(options.dir, 'runs/r/journal.ndjson')
  const hasBegun = fs.existsSync(journal)
  assert.ok(hasBegun || earlier.seen.size === 0, 'the run is gone')
  const { status, reason } = await (hasBegun ? resumeFlow : runFlow)(flowWith(now.seen, now.effects), options)
  assert.equal(status, 'completed', reason)
  assert.equal(now.effects.length, 1, 'the once step took effect once')

  const results = fs
    .readFileSync(journal, 'utf8')
    .trim()
    .split('\n')
    .map(JSON.parse)
    .filter(({ type }) => type === 'step')
  assert.equal(new Set(results.map(({ id }) => id)).size, results.length, 'a step has two results')
  for (const [name, value] of earlier.seen) {
    const { output } = results.find((record) => record.name === name)
    const stored = output.$stepbook
      ? JSON.parse(fs.readFileSync(path.join(journal, `../values/${output.value}.json`)))
      : output
    assert.ok(stored === value, `the result of ${name} was lost`)
  }
}

function momentsOf(root, earlier) {
  const now = { seen: new Map(), effects: [...earlier.effects] }
  const noteOf = () => ({ seen: new Map([...earlier.seen, ...now.seen]), effects: [...now.effects] })
  return recordMoments(root, noteOf, () => goOn(root, earlier, now))
}

async function survives(t, moments, cuts) {
  const root = scratch(t)
  for (const { note, cut } of moments) {
    for (let tries = 0; tries < cuts; tries++) {
      fs.rmSync(root, { recursive: true })
      cut(root, random)
      await goOn(root, note)
    }
  }
}

const first = await momentsOf(scratch(t), { seen: new Map(), effects: [] })

t.test('every result that a flow has seen survives a power cut at any file operation', async (t) => {
  t.equal(first.at(-1).note.seen.size, 7)
  await t.resolves(survives(t, first, CUTS_A_MOMENT))
})

t.test('and a second power cut, during the resume from the first', async (t) => {
  for (const size of [1, 5]) {
    const { note, cut } = first.findLast(({ note }) => note.seen.size === size)
    const root = scratch(t)
    cut(root, random)
    await t.resolves(survives(t, await momentsOf(root, note), Math.ceil(CUTS_A_MOMENT / 2)))
  }
})
