import assert from 'node:assert/strict'
import fs from 'node:fs'
import path from 'node:path'
import fc from 'fast-check'
import { step } from 'stepbook'
import t from 'tap'
import { decode } from '#lib/run/values/decode.js'
import { encode } from '#lib/run/values/encode.js'
import { harness } from '../support/run.js'

/** What a flow is given by a step, on the first run and on a replay. */
async function liveAndReplayed(t, body) {
  const h = harness(t)
  const seen = []
  const flow = async () => void seen.push(await step('a', body).catch((thrown) => ({ thrown })))
  await h.run(flow)
  await h.crashAfter()
  await h.resume(flow)
  t.equal((await h.records('step')).length, 1)
  return seen
}

const nested = (depth) => Array.from({ length: depth }).reduce((inner) => ({ inner }), 'core')

for (const [kind, value] of Object.entries({
  'numbers that JSON lacks': [NaN, Infinity, -Infinity, -0, 2n ** 80n, undefined],
  'dates and bytes': [new Date(86_400_000), Buffer.from([0, 255]), new Uint8Array([1, 2])],
  'maps and sets': new Map([[{ a: 1 }, new Set([1, new Date(0)])]]),
  'any Unicode': ['\u2028\u2029\0\r\n', '😀'.slice(0, 1), { ['😀'.slice(1)]: '漢字' }],
  'objects that look like tags': { $stepbook: 'date', value: { $stepbook: 'large', value: 'x' } },
  'a key named __proto__': JSON.parse('{"__proto__": {"polluted": true}}'),
  'a large text': 'é'.repeat(200_000),
  'a deep object': nested(400),
})) {
  t.test(`${kind} come back the same, live and replayed`, async (t) => {
    for (const seen of await liveAndReplayed(t, () => value)) assert.deepStrictEqual(seen, value)
  })
}

t.test('any storable value survives its JSON, and that JSON is well-formed text', async (t) => {
  const stringUnit = fc.nat(0xffff).map((code) => String.fromCharCode(code))
  const values = fc.anything({ withBigInt: true, withMap: true, withSet: true, stringUnit })
  const sameAgain = (value) => {
    const text = JSON.stringify(encode(value, 'value').json)
    assert.doesNotMatch(text, /(?<!\\)\\ud[89a-f]/)
    const once = decode(JSON.parse(text))
    assert.deepStrictEqual(decode(encode(once, 'value').json), once)
    assert.equal(JSON.stringify(encode(once, 'value').json), text)
  }
  t.doesNotThrow(() => fc.assert(fc.property(values, sameAgain), { seed: 1, numRuns: 500 }))
})

t.test('plain JSON is stored plain, without its undefined properties', async (t) => {
  const h = harness(t)
  const { output } = await h.run(() => step('a', () => ({ list: [1, null, 'x'], gone: undefined })))
  t.strictSame(output, { list: [1, null, 'x'] })
  t.strictSame((await h.step('a')).output, output)
})

t.test('changing an input or a result afterwards changes nothing stored', async (t) => {
  const h = harness(t)
  const input = { list: [1] }
  await h.run(async () => {
    const pending = step('a', input, (copy) => (copy.list.push(2), copy))
    input.list.push(3)
    ;(await pending).list.push(4)
  })
  t.strictSame([(await h.step('a')).input, (await h.step('a')).output], [{ list: [1] }, { list: [1, 2] }])
  t.strictSame(input, { list: [1, 3] })
})

t.test("an object whose prototype is empty, as a parser's may be, is plain data", async (t) => {
  const query = Object.assign(Object.create(Object.create(null)), { page: '2' })
  t.strictSame((await harness(t).run(() => step('a', query, (copy) => copy))).output, { page: '2' })
})

const cycle = { items: [] }
cycle.items.push(cycle)
const exploding = Array.from({ length: 40 }).reduce((inner) => [inner, inner], 'x')

for (const [kind, value, message] of [
  ['a class instance', { a: [new URL('file:///')] }, /step a: output\.a\[0\] is an instance of URL/],
  ['a function', { 'on done': () => 1 }, /step a: output\["on done"\] is a function/],
  ['a forgotten await', [Promise.resolve()], /output\[0\] is a Promise.* Await it/],
  ['a cycle', cycle, /output\.items\[0\] contains itself/],
  ['a bottomless value', nested(100_000), /nested more than 1000 levels/],
  ['a value that explodes', exploding, /larger than 256 MiB/],
  ['a vast sparse array', new Array(2 ** 31), /larger than 256 MiB/],
]) {
  t.test(`${kind} is refused by step and path`, async (t) => {
    t.match(await harness(t).run(() => step('a', () => value)), { status: 'failed', reason: message })
  })
}

t.test('an input that cannot be stored is refused before the step runs', async (t) => {
  const result = await harness(t).run(() => step('a', { at: Symbol() }, () => t.fail('ran')))
  t.match(result.reason, /step a: input\.at is a symbol/)
})

t.test('a caught error is the same live and replayed', async (t) => {
  const [live, replayed] = await liveAndReplayed(t, () => {
    const cause = new AggregateError([new TypeError('inner')], 'several')
    throw Object.assign(new RangeError('outer', { cause }), { code: 'E_OUT', status: 503, socket: new WeakMap() })
  })
  const facts = ({ thrown: error }) => [
    error.name,
    error.message,
    error.code,
    error.status,
    error.stack,
    error.cause.stack,
  ]
  t.strictSame(facts(replayed), facts(live))
  t.match(facts(live), ['RangeError', 'outer', 'E_OUT', 503, /values\.test\.js/, /several/])
  t.ok(replayed.thrown instanceof RangeError && replayed.thrown.cause.errors[0] instanceof TypeError)
})

for (const thrown of ['text', { status: 4 }, undefined, null]) {
  t.test(`a thrown ${JSON.stringify(thrown)} is thrown again as it was`, async (t) => {
    t.strictSame(await liveAndReplayed(t, () => Promise.reject(thrown)), [{ thrown }, { thrown }])
  })
}

t.test('a secret in an error is masked', async (t) => {
  process.env.SOME_SERVICE_TOKEN = 'hunter2-hunter2'
  t.teardown(() => delete process.env.SOME_SERVICE_TOKEN)
  const h = harness(t)
  const { reason } = await h.run(() => step('a', () => Promise.reject(new Error('bad hunter2-hunter2'))))
  t.equal(reason, 'bad [masked SOME_SERVICE_TOKEN]')
  t.notMatch(fs.readFileSync(h.journal, 'utf8'), 'hunter2')
})

t.test('a large value is stored once however it is passed on, and is verified when read', async (t) => {
  const h = harness(t)
  const flow = async () => {
    const text = await step('make', () => 'x'.repeat(300_000))
    for (let i = 0; i < 3; i++) await step('pass', { text, i }, (input) => ({ ...input, seen: true }))
    return text.length
  }
  await h.run(flow)
  const files = fs.readdirSync(path.join(h.folder, 'values'))
  t.match(files, { length: 1, 0: /^[0-9a-f]{64}\.json$/ })
  t.ok(fs.statSync(h.journal).size < 5000)

  await h.crashAfter()
  fs.writeFileSync(path.join(h.folder, 'values', files[0]), JSON.stringify('y'.repeat(300_000)))
  await t.rejects(h.resume(flow), { code: 'damaged_journal', message: /does not match its hash/ })
})
