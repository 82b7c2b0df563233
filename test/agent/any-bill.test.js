import assert from 'node:assert/strict'
import fs from 'node:fs'
import fc from 'fast-check'
import { agent, resumeFlow } from 'stepbook'
import t from 'tap'
import { configOf, echo, echoTool, PROTOCOLS, QUICK_RETRIES } from '../support/agents.js'
import { modelServer } from '../support/model-server.js'
import { harness, writeFiles } from '../support/run.js'

const PRICE = { input: 20, output: 50 }

const turn = fc.oneof(
  {
    weight: 4,
    arbitrary: fc
      .array(fc.string({ size: 'medium', unit: 'grapheme' }), { minLength: 1, maxLength: 3 })
      .map((texts) => echo(...texts)),
  },
  fc.nat(300).map((words) => ({ text: `ok${' word'.repeat(words)}` })),
  fc.constantFrom(
    { status: 429 },
    { status: 500 },
    { text: 'half '.repeat(400), cut: true },
    { ...echo('x'), fail: true },
  ),
  fc.constant({ text: 'unmetered', usage: null }),
)

const scenario = fc.record({
  protocol: fc.constantFrom(...PROTOCOLS),
  agents: fc.integer({ min: 1, max: 4 }),
  turns: fc.array(turn, { minLength: 3, maxLength: 12 }),
  /** The requests on whose arrival the process dies, and the one whose input is billed at a million tokens. */
  crashes: fc.uniqueArray(fc.nat(10), { maxLength: 3 }),
  liesAt: fc.oneof(fc.constant(-1), fc.constant(-1), fc.constant(-1), fc.nat(5)),
  caps: fc.record({
    max_rounds: fc.integer({ min: 2, max: 25 }),
    max_tool_calls: fc.integer({ min: 2, max: 25 }),
    max_input_tokens: fc.integer({ min: 1500, max: 20_000 }),
    max_output_tokens: fc.integer({ min: 200, max: 3000 }),
    max_usd: fc.integer({ min: 5, max: 40 }).map((cents) => cents / 100),
  }),
})

async function billOf(t, { protocol, agents, turns, crashes, liesAt, caps }) {
  const h = harness(t)
  let life
  const reply = (_request, index) => {
    if (crashes.includes(index)) life.crash()
    if (index === liesAt) return { text: 'ok', usage: { input: 1e6 } }
    return { delayMs: index % 3, ...turns[index % turns.length] }
  }
  const server = await modelServer(t, { protocol, reply })
  const model = configOf(server)
  const ran = []
  const one = (_, i) =>
    agent(`a${i}`, { prompt: 'go', tools: [echoTool({}, ran)], retries: QUICK_RETRIES }).catch(() => {})
  const flow = () => Promise.all(Array.from({ length: agents }, one))

  // A crash is the journal as it is on disk at that instant. The run is stopped too, and what it writes after is lost.
  const live = (journal) => {
    const stop = new AbortController()
    const crash = () => ((life.left ??= fs.readFileSync(journal)), stop.abort())
    life = { crash }
    return { model, signal: stop.signal }
  }
  const envelope = { ...caps, allowed_tools: ['test.echo'], prices: { [server.model]: PRICE } }
  let result = await h.run(flow, { envelope, ...live(h.journal) })
  for (let lives = 1; life.left && !life.left.includes('"type":"end"'); lives++) {
    const [id, name] = [`life-${lives}`, `runs/life-${lives}/journal.ndjson`]
    writeFiles(h.dir, { [name]: life.left })
    result = await resumeFlow(flow, { id, dir: h.dir, ...live(`${h.dir}/${name}`) })
  }
  assert.deepEqual(server.rejections, [])
  return { result, tally: server.tally, toolRuns: ran.length }
}

t.test(
  "the server's own count never exceeds a cap, through parallel agents, retries, cut streams and crashes",
  async (t) => {
    const endings = new Set()
    const property = fc.asyncProperty(scenario, async (given) => {
      const { result, tally, toolRuns } = await billOf(t, given)
      const { caps } = given
      endings.add(result.reason?.split(':')[0] ?? result.status)
      assert.ok(tally.rounds <= caps.max_rounds, 'rounds')
      assert.ok(Math.max(tally.toolCalls, toolRuns) <= caps.max_tool_calls, 'tool calls')
      assert.ok(tally.outputTokens <= caps.max_output_tokens, 'output')
      if (tally.inputTokens < 1e6) {
        assert.ok(tally.inputTokens <= caps.max_input_tokens, 'input')
        assert.ok(
          (tally.inputTokens * PRICE.input + tally.outputTokens * PRICE.output) / 1e6 <= caps.max_usd,
          'dollars',
        )
      } else if (result.spend.input_tokens >= 1e6) {
        assert.equal(result.status, 'aborted')
      }
    })
    const { PROPERTY_SEED = 1, PROPERTY_RUNS = 80 } = process.env
    await fc.assert(property, { seed: Number(PROPERTY_SEED), numRuns: Number(PROPERTY_RUNS), endOnFailure: true })
    t.same([...endings].sort(), ['completed', 'input cap', 'output cap', 'round cap', 'tool cap', 'usd cap'])
  },
)
