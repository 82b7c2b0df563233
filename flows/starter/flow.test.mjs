import assert from 'node:assert/strict'
import path from 'node:path'
import test from 'node:test'
import { assertResumable, scriptedModel, testFlow } from 'stepbook/testkit'

const flow = path.join(import.meta.dirname, 'flow.ts')
const envelope = path.join(import.meta.dirname, 'envelope.json')

test('the model is given what the real tool counted', async () => {
  const model = scriptedModel([
    { calls: [{ name: 'text.count', input: { text: 'one two three' } }] },
    ({ messages }) => ({ json: { words: Number(messages.at(-1).content[0].text) } }),
  ])
  const { output } = await testFlow(flow, { envelope, model })
  assert.equal(output, 'There are 3 words.')
})

test('a crash at any point resumes to the same result', async () => {
  await assertResumable(flow, { envelope })
})
