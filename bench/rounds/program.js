// A program that knows nothing of Stepbook. `converse` holds the whole conversation. `time` sends the round whose prompt
// is 100 KB again and again, in turn to the gateway and straight to the server, and prints the median time of each.
import { Sample } from '../harness/samples.js'
import { converse, post } from './bare-http.js'
import { MODEL, PROMPT, REMARKS, TEXTS } from './script.js'

const CALLS = 200
const ROUNDS_IN_100_KB = 20

const [job, direct] = process.argv.slice(2)
const { OPENAI_BASE_URL: url, OPENAI_API_KEY: key } = process.env
console.log(JSON.stringify(job === 'time' ? await time() : await converse({ url, key }, ({ page }) => TEXTS[page])))

async function time() {
  const rounds = REMARKS.slice(0, ROUNDS_IN_100_KB).flatMap((content, page) => [
    { role: 'assistant', content },
    { role: 'user', content: TEXTS[page] },
  ])
  const body = { model: MODEL, stream: true, messages: [{ role: 'user', content: PROMPT }, ...rounds] }
  const times = { direct: [], gateway: [] }
  for (let call = 0; call < CALLS; call++) {
    for (const [way, to] of Object.entries({ direct, gateway: url })) {
      const began = performance.now()
      const deltas = await post(to, key, body)
      times[way].push(performance.now() - began)
      if (!deltas.some((delta) => delta.tool_calls)) throw new Error(`a reply through ${to} was not whole`)
    }
  }
  return { directMs: new Sample(times.direct).median, gatewayMs: new Sample(times.gateway).median }
}
