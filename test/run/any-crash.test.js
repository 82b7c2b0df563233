import assert from 'node:assert/strict'
import fs from 'node:fs'
import fc from 'fast-check'
import { resumeFlow } from 'stepbook'
import t from 'tap'
import { flowOf, placeOf, plans } from '../support/generated-flows.js'
import { harness, writeFiles } from '../support/run.js'

const numRuns = Number(process.env.PROPERTY_RUNS ?? 20)
const seed = Number(process.env.PROPERTY_SEED ?? 1)

/** Runs a plan, then resumes it from every prefix of its journal. Returns how many resumes that was. */
async function survivesEveryCut(t, plan, labelled) {
  const first = harness(t)
  const expected = await first.run(flowOf(plan, { ran: [], labelled }))
  assert.equal(expected.status, 'completed', expected.reason)
  const lines = fs.readFileSync(first.journal, 'utf8').split(/(?<=\n)/)

  for (let whole = 1; whole < lines.length; whole++) {
    const id = `cut-${whole}`
    const torn = whole % 3 === 0 ? lines[whole].slice(0, lines[whole].length / 2) : ''
    writeFiles(first.dir, { [`runs/${id}/journal.ndjson`]: lines.slice(0, whole).join('') + torn })
    const records = lines.slice(0, whole).map((line) => JSON.parse(line))
    const finished = records.filter(({ type }) => type === 'step').map(placeOf)

    const ran = []
    const result = await resumeFlow(flowOf(plan, { ran, labelled, reversed: true }), { id, dir: first.dir })
    assert.deepEqual(result.output, expected.output, `${id}: ${result.reason}`)
    assert.deepEqual(
      ran.filter((place) => finished.includes(place)),
      [],
      `${id} repeated a finished step`,
    )
  }
  return lines.length - 1
}

for (const [title, withPauses] of [
  ['steps that only their order tells apart', false],
  ['short awaits between the steps', true],
]) {
  t.test(`a flow with ${title} resumes from any cut to the same result`, async (t) => {
    let resumes = 0
    const property = fc.asyncProperty(plans(withPauses), async (plan) => {
      resumes += await survivesEveryCut(t, plan, withPauses)
    })
    await fc.assert(property, { seed, numRuns, endOnFailure: true })
    t.ok(resumes > numRuns * 5, `${resumes} resumes`)
  })
}
