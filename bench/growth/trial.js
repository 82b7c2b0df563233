// One measurement of many agents, in a process of its own. It reports the CPU time of the part that is measured.
import { agent, resumeFlow, runFlow } from '../../dist/index.js'

const { mode, agents, folder: dir } = JSON.parse(process.argv[2])
const usage = { inputTokens: 5, outputTokens: 1 }
const model = {
  name: 'bench:instant',
  generate: async () => ({ parts: [{ type: 'text', text: 'ok' }], stop: 'end', usage }),
}
const roomy = { max_rounds: 1e6, max_tool_calls: 0, max_input_tokens: 1e9, max_output_tokens: 1e9, allowed_tools: [] }

const fanOut = (count, optionsOf) =>
  Promise.all(Array.from({ length: count }, (_, index) => agent('a', { prompt: 'Go.', model, ...optionsOf?.(index) })))

const MODES = {
  /** The cap has room for the reservations of about six calls, so all the others wait. */
  waiting(count) {
    const envelope = { ...roomy, max_output_tokens: 60_000 }
    return cpuOf(() => runFlow(() => fanOut(count), { dir, envelope }))
  },

  /** Each agent has a thread of its own, which a second agent continues with after a resume. */
  async threads(count) {
    const stopping = new AbortController()
    const onThread = (index) => ({ thread: String(index) })
    const flow = async () => {
      await fanOut(count, onThread)
      stopping.abort()
      await fanOut(count, onThread)
    }
    const { id } = await runFlow(flow, { dir, envelope: roomy, signal: stopping.signal })
    return cpuOf(() => resumeFlow(flow, { dir, id }))
  },
}

async function cpuOf(run) {
  const before = process.cpuUsage()
  const { status, reason } = await run()
  if (status !== 'completed') throw new Error(reason)
  const { user, system } = process.cpuUsage(before)
  return (user + system) / 1000
}

// Otherwise compiling the code would weigh on the small size, and flatter the ratio.
await MODES[mode](300)
console.log(JSON.stringify({ cpuMs: await MODES[mode](agents) }))
