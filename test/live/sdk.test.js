// The real openai package, through meteredFetch, on real weights.
import OpenAI from 'openai'
import t from 'tap'
import { meteredFetch } from 'stepbook'
import { startLlamaCpp, TINY } from '../support/live/servers.js'
import { needs } from '../support/programs.js'
import { harness } from '../support/run.js'

t.test(
  "an SDK's endless chat is stopped with the server's own count inside the caps, and resumes",
  needs('llama-server', 'ollama', 'curl'),
  async (t) => {
    const { origin, counted } = await startLlamaCpp(t, TINY, 4096)
    const client = new OpenAI({ baseURL: `${origin}/v1`, apiKey: 'none', fetch: meteredFetch })
    const heard = []
    const flow = async () => {
      const messages = [{ role: 'user', content: 'Name a colour.' }]
      for (;;) {
        const stream = client.chat.completions.stream({ model: TINY.id, messages, max_tokens: 20 })
        const content = await stream.finalContent()
        heard.push(content)
        messages.push({ role: 'assistant', content }, { role: 'user', content: 'And another?' })
      }
    }
    const h = harness(t, { envelope: { max_rounds: 3 } })
    const first = await h.run(flow)
    t.match(first, { status: 'aborted', reason: /^round cap/, spend: await counted() })

    const { envelope } = (await h.records('run'))[0]
    const second = await h.resume(flow, { envelope: { ...envelope, max_rounds: 4 }, override: 'one more' })
    t.has(second.spend, { rounds: 4, ...(await counted()) })
    t.same(heard.slice(3, 6), heard.slice(0, 3), 'the first three came from the journal')
  },
)
