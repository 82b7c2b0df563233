// The examples, by the real command, on real weights.
import path from 'node:path'
import t from 'tap'
import { CHECKOUT } from '../support/cli.js'
import { startOllama, TINY, TOOL_CALLING } from '../support/live/servers.js'
import { needs } from '../support/programs.js'
import { project } from '../support/project.js'

/** The model gets it right in about seven runs of ten. */
const STARTER_RUNS = 8

async function runOn(t, envelope, { id }, origin) {
  const p = project(t)
  const args = ['--envelope', path.join(CHECKOUT, envelope), '--model', `ollama:${id}`, '--base-url', origin]
  return Object.assign(await p.cli(args), { records: await p.records() })
}

t.test('a real model completes the starter example, with its tool', needs('ollama', 'curl'), async (t) => {
  const { origin } = await startOllama(t, TOOL_CALLING)
  for (let run = 1; run <= STARTER_RUNS; run++) {
    const { stdout, records } = await runOn(t, 'flows/starter/envelope.json', TOOL_CALLING, origin)
    if (stdout.includes('There are 6 words.') && records.some(({ kind, output }) => kind === 'tool' && output === 6)) {
      return t.pass(`in run ${run}`)
    }
  }
  t.fail(`none of ${STARTER_RUNS} runs did`)
})

t.test("the README's main command runs to an end within its envelope", needs('ollama', 'curl'), async (t) => {
  const { origin } = await startOllama(t, TINY, { OLLAMA_CONTEXT_LENGTH: '8192' })
  const { code, records } = await runOn(t, 'envelope.json', TINY, origin)
  const [{ envelope }, { status, spend, reason = '' }] = [records[0], records.at(-1)]
  t.equal(code, { completed: 0, failed: 1, aborted: 3 }[status])
  t.match(
    reason,
    /^$|did not pass its check|was cut off| cap: |^unnamed tool|fills the context|gave no summary/,
    'only the model is at fault',
  )
  t.ok(spend.rounds > 0 && spend.output_tokens > 0)
  for (const key of ['rounds', 'tool_calls', 'input_tokens', 'output_tokens'])
    t.ok(spend[key] <= envelope[`max_${key}`])
})
