import assert from 'node:assert/strict'
import fs from 'node:fs'
import fc from 'fast-check'
import { agent, resumeFlow, step, z } from 'stepbook'
import t from 'tap'
import { digestOf } from '#lib/formats/digest.js'
import { echoTool } from '../support/agents.js'
import { harness, writeFiles } from '../support/run.js'

const numRuns = Number(process.env.PROPERTY_RUNS ?? 15)
const seed = Number(process.env.PROPERTY_SEED ?? 1)

/** A model whose reply follows from its request alone. It keeps a digest of each request in `sent`, by step. */
function modelOf(sent, contextTokens) {
  async function generate({ step, system, messages, tools, maxOutputTokens }) {
    const request = [system, messages, tools, maxOutputTokens]
    const digest = digestOf(request)
    sent[step] = digest
    const call = { type: 'call', id: digest, name: 'test.echo', input: { text: digest } }
    const parts = [tools.length > 0 && messages.at(-1).role === 'user' ? call : { type: 'text', text: digest }]
    const usage = {
      inputTokens: Math.ceil(JSON.stringify(request).length / 4),
      outputTokens: Math.min(maxOutputTokens, 20),
    }
    return { parts, stop: 'end', usage }
  }
  return { name: 'test:digest', contextTokens, generate }
}

const UNSTORABLE = z.string().transform(() => new URL('file:///'))

const turn = fc.record({
  thread: fc.constantFrom('a', 'a', 'a', 'b', undefined),
  systemWords: fc.constantFrom(900, 900, 900, 10),
  promptWords: fc.constantFrom(1, 200, 700),
  hasTools: fc.boolean(),
  form: fc.constantFrom('plain', 'plain', 'unstorable', 'nested', 'retried'),
})
const plans = fc.record({
  turns: fc.array(turn, { minLength: 2, maxLength: 4 }),
  contextTokens: fc.constantFrom(2500, 3500, undefined),
  cap: fc.oneof(
    fc.constant(undefined),
    fc.record({ max_input_tokens: fc.integer({ min: 2500, max: 9000 }) }),
    fc.record({ max_output_tokens: fc.integer({ min: 40, max: 160 }) }),
    fc.record({ max_rounds: fc.integer({ min: 2, max: 6 }) }),
  ),
})

function flowOf({ turns, contextTokens }, sent) {
  const model = modelOf(sent, contextTokens)
  const take = ({ thread, systemWords, promptWords, hasTools, form }) => {
    const say = (prefix = '') =>
      agent('say', {
        thread,
        model,
        system: 'rule '.repeat(systemWords),
        prompt: prefix + 'word '.repeat(promptWords),
        tools: hasTools ? [echoTool()] : [],
        output: form === 'unstorable' ? UNSTORABLE : undefined,
        maxOutputTokens: 100,
      })
    if (form === 'nested') return step('outer', () => say())
    if (form !== 'retried') return say()
    const body = async (_, { attempt }) => {
      const said = await say(`try ${attempt} `)
      return attempt > 1 ? said : Promise.reject(new Error('again'))
    }
    return step('outer', body, { retries: { count: 1, delaySeconds: 0 } })
  }
  return async () => {
    const said = []
    for (const each of turns) said.push(await take(each).catch(({ code }) => code))
    return said
  }
}

const isModelStart = ({ type, kind }) => type === 'start' && kind === 'model'

/** Runs a plan, then resumes it from each prefix of its journal, and adds the cases that it covered to `met`. */
async function sendsTheSame(t, plan, met) {
  const first = harness(t, { envelope: { allowed_tools: ['test.echo'], ...plan.cap } })
  const all = {}
  const expected = await first.run(flowOf(plan, all))
  const lines = fs.readFileSync(first.journal, 'utf8').split(/(?<=\n)/)
  const records = lines.map((line) => JSON.parse(line))
  met.add(expected.status)
  for (const { name, error } of records) met.add(name).add(error?.code)

  const unanswered = { ...all }
  for (let whole = 1; whole < lines.length; whole++) {
    const last = records[whole - 1]
    if (last.type === 'step') delete unanswered[last.id]
    // An interrupted call spends its reservation, which correctly leaves less of a tight cap.
    if (plan.cap && isModelStart(last)) continue

    const id = `cut-${whole}`
    writeFiles(first.dir, { [`runs/${id}/journal.ndjson`]: lines.slice(0, whole).join('') })
    const sent = {}
    const written = []
    const onRecord = (record) => written.push(record)
    const { status, output, reason } = await resumeFlow(flowOf(plan, sent), { id, dir: first.dir, onRecord })
    // An estimate that is off changes a request only near a limit, but always shows in what is reserved.
    for (const { id: step, reserved } of written.filter(isModelStart)) {
      assert.deepEqual(
        reserved,
        records.find((each) => isModelStart(each) && each.id === step).reserved,
        `${id} ${step}`,
      )
    }
    assert.deepEqual(
      { id, sent, status, output, reason },
      { id, sent: unanswered, status: expected.status, output: expected.output, reason: expected.reason },
    )
  }
}

t.test(
  'agents on threads send the same requests after any crash, through compaction and under tight caps',
  async (t) => {
    const met = new Set()
    const property = fc.asyncProperty(plans, (plan) => sendsTheSame(t, plan, met))
    await fc.assert(property, { seed, numRuns, endOnFailure: true })
    for (const each of ['completed', 'aborted', 'compact', 'unstorable', 'test.echo'])
      t.ok(met.has(each), `met ${each}`)
  },
)

/** A model that answers with the prompts that it has been sent. */
const parrot = {
  name: 'test:parrot',
  async generate({ messages }) {
    const text = messages.flatMap(({ content = [] }) => content.map(({ text }) => text)).join()
    return { parts: [{ type: 'text', text }], stop: 'end', usage: { inputTokens: 9, outputTokens: 1 } }
  },
}
const say = (prompt, options) => agent('say', { prompt, model: parrot, thread: 't', ...options })

t.test('an agent whose result cannot be stored, or is supplied by a person, leaves no turns', async (t) => {
  const h = harness(t)
  const flow = async () => {
    await say('one')
    await say('lost', { output: UNSTORABLE }).catch(() => undefined)
    await say('answered', { output: z.number(), maxRounds: 1 })
    return say('two')
  }
  t.match(await h.run(flow), { status: 'failed' })
  t.equal((await h.resume(flow, { answers: { 'say#3': 1 } })).output, 'one,two')
  await h.crashAfter(({ type, id }) => type === 'step' && id === 'say#3')
  t.equal((await h.resume(flow)).output, 'one,two')
})

t.test('a thread is rebuilt from records that do not name its steps', async (t) => {
  const h = harness(t)
  const flow = () => say('one').then(() => say('two'))
  await h.run(flow)
  await h.crashAfter(({ type, id }) => type === 'step' && id === 'say')
  const older = (await h.records()).map((record) => `${JSON.stringify({ ...record, thread_steps: undefined })}\n`)
  fs.writeFileSync(h.journal, older.join(''))
  t.equal((await h.resume(flow)).output, 'one,two')
})
