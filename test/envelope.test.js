import fs from 'node:fs'
import path from 'node:path'
import t from 'tap'
import { loadEnvelope, toolObjection } from '#lib/envelope.js'
import { wireName } from '#lib/providers/names.js'
import { scratch } from './support/run.js'

const CLEAN = `{
  "max_rounds": 4,
  "max_tool_calls": 6,
  "max_input_tokens": 8000,
  "max_output_tokens": 2000,
  "on_breach": "abort",
  "allowed_tools": ["repo.search", "repo.read"],
  "forbidden_tools": ["shell.exec", "net.fetch"]
}
`

const load = (t, content) => loadEnvelope(path.join(scratch(t, { 'envelope.json': content }), 'envelope.json'))

for (const [form, content] of Object.entries({
  'a BOM': `\uFEFF${CLEAN}`,
  CRLF: CLEAN.replaceAll('\n', '\r\n'),
  'UTF-16': Buffer.from(`\uFEFF${CLEAN}`, 'utf16le'),
  'UTF-16 and no BOM': Buffer.from(CLEAN, 'utf16le'),
  'big-endian UTF-16': Buffer.from(`\uFEFF${CLEAN}`, 'utf16le').swap16(),
  'its keys in another order': JSON.stringify(Object.fromEntries(Object.entries(JSON.parse(CLEAN)).reverse())),
})) {
  t.test(`a file saved with ${form} loads like a clean one`, async (t) => {
    const { envelope, envelope_id } = await load(t, content)
    t.strictSame(envelope, JSON.parse(CLEAN))
    t.equal(envelope_id, (await load(t, CLEAN)).envelope_id)
  })
}

for (const [mistake, from, to, message] of [
  ['a missing comma', '6,', '6', /envelope.json:4:3: syntax error: add a comma/],
  ['a comment', '6,', '6, // few', /envelope.json:3:24: JSON has no comments. Remove/],
  ['a trailing comma', '"net.fetch"]', '"net.fetch"],', /envelope.json:8:49: JSON allows no trailing comma. Remove/],
  ['single quotes', '"abort"', "'abort'", /envelope.json:6:16: syntax error .* straight double quotes/],
  ['a Markdown fence', '{', '```json\n{', /envelope.json:1:1: this is a Markdown fence/],
  ['NaN', ': 6', ': NaN', /envelope.json:3:21: JSON has no NaN/],
  ['a number that would be rounded', ': 6', ': 1234567890123456789', /:3:21: 1234567890123456789 is too large/],
  ['a no-break space', ': 6', ':\u00a06', /envelope.json:3:20: .*U\+00A0/],
  ['a duplicate key', '"on_breach": "abort"', '"max_rounds": 9', /envelope.json:6:3: duplicate key "max_rounds". Keep/],
  [
    'a misspelt key',
    'max_rounds',
    'max_round',
    /envelope.json:2:3: unknown key "max_round". Did you mean "max_rounds"/,
  ],
  ['a misspelt inner key', '"on_breach": "abort"', '"sandbox": {"netwrk": true}', /:6:15: .* Did you mean "network"/],
  ['a missing cap', '"max_tool_calls": 6,', '', /envelope.json:1:1: "max_tool_calls" is missing. Add it/],
  ['a negative count', ': 4', ': -4', /envelope.json:2:3: "max_rounds" is -4: it must be a whole number, 0 or more/],
  ['a fractional count', ': 4', ': 4.5', /envelope.json:2:3: "max_rounds" is 4.5: it must be a whole number/],
  ['a quoted count', ': 4', ': "4"', /envelope.json:2:3: "max_rounds" is "4": .* Remove the quotes/],
  ['a wildcard among the allowed tools', '"repo.read"', '"repo.*"', /envelope.json:7:36: .* exact name/],
  ['nothing', CLEAN, '', /envelope.json: this is empty/],
]) {
  t.test(`a file with ${mistake} is refused with the place and the fix`, (t) =>
    t.rejects(load(t, CLEAN.replace(from, to)), { name: 'Refusal', message }),
  )
}

t.test('a changed cap changes the id', async (t) => {
  t.not((await load(t, CLEAN.replace('4', '5'))).envelope_id, (await load(t, CLEAN)).envelope_id)
})

t.test('an envelope with prices must be safe from other users', async (t) => {
  const priced = { ...JSON.parse(CLEAN), prices: { 'local:x': { input: 1, output: 2 } } }
  const file = path.join(scratch(t, { 'envelope.json': priced }), 'envelope.json')
  t.same((await loadEnvelope(file)).envelope, priced)
  fs.chmodSync(file, 0o666)
  await t.rejects(loadEnvelope(file), { code: 'untrusted_envelope', message: /world-writable/ })

  if (process.getuid() !== 0) return
  fs.chmodSync(file, 0o644)
  fs.chownSync(file, 12345, 12345)
  await t.rejects(loadEnvelope(file), { code: 'untrusted_envelope', message: /belong to you or to root/ })
})

t.test('forbidden wins over allowed, takes wildcards, and knows both spellings', async (t) => {
  const envelope = { allowed_tools: ['repo.read', 'git.commit'], forbidden_tools: ['git.*', 'shell.exec'] }
  const objection = (name) => toolObjection(envelope, name, wireName)
  t.equal(objection('repo.read'), undefined)
  t.equal(objection('repo_read'), undefined)
  t.same(objection('git.commit'), { rule: 'forbidden', tool: 'git.commit' })
  t.same(objection('git_push'), { rule: 'forbidden', tool: 'git.push' })
  t.same(objection('shell_exec'), { rule: 'forbidden', tool: 'shell.exec' })
  t.same(objection('repo.write'), { rule: 'unnamed', tool: 'repo.write' })
  t.same(objection('repo'), { rule: 'unnamed', tool: 'repo' })
  t.same(toolObjection({ ...envelope, forbidden_tools: ['*'] }, 'repo.read', wireName), {
    rule: 'forbidden',
    tool: 'repo.read',
  })
})
