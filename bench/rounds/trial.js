// One conversation, in a process of its own. It is timed from the first tool call to the last, which leaves out
// whatever a contestant loads on first use.
import assert from 'node:assert/strict'
import { ANSWER, PAGES, TEXTS } from './script.js'

const { module, ...place } = JSON.parse(process.argv[2])
const { converse } = await import(module)

const calledAt = []
const answer = await converse(place, ({ page }) => {
  calledAt.push(performance.now())
  return TEXTS[page]
})

assert.equal(answer, ANSWER)
assert.equal(calledAt.length, PAGES, 'each page must be read once')
console.log(JSON.stringify({ roundMs: (calledAt.at(-1) - calledAt[0]) / (PAGES - 1) }))
