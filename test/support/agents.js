import { tool, z } from 'stepbook'
import { modelServer } from './model-server.js'
import { harness } from './run.js'

export const PROTOCOLS = ['anthropic', 'responses', 'chat']
export const QUICK_RETRIES = { count: 3, delaySeconds: 0.001 }

/** A tool that returns its text, and keeps each text in `ran`. */
export function echoTool(changes = {}, ran = []) {
  const run = ({ text }) => ran.push(text) && text
  return tool({ name: 'test.echo', description: 'Echoes.', input: z.object({ text: z.string() }), run, ...changes })
}

export const echo = (...texts) => ({ calls: texts.map((text) => ({ name: 'test_echo', input: { text } })) })

/** The settings that reach a test's server, with nothing from the environment. */
export function configOf(server, extra) {
  return { name: server.model, baseUrl: server.url, apiKey: Object.values(server.env)[0], ...extra }
}

/** A harness whose model is a strict server. The test fails if that has to reject a request. */
export async function served(t, reply, { protocol = 'anthropic', vendor, routes, envelope, config, forSdk } = {}) {
  const server = await modelServer(t, { protocol, vendor, reply, routes, forSdk })
  const h = harness(t, { envelope: { allowed_tools: ['test.echo'], ...envelope } })
  const model = configOf(server, config)
  const checked = (start) => async (flow, options) => {
    const result = await start(flow, { model, ...options })
    if (server.rejections.length > 0) t.fail(`the server rejected a request: ${server.rejections}`)
    return result
  }
  const told = (index) => server.requests.at(index).messages.map(({ text }) => text)
  return { ...h, server, told, run: checked(h.run), resume: checked(h.resume) }
}
