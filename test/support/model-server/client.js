import { connect } from '#lib/providers/connect.js'
import { modelServer, sse } from '../model-server.js'

export const PROTOCOLS = ['anthropic', 'responses', 'chat']

export const search = {
  name: 'repo.search',
  description: 'Finds text in the workspace.',
  schema: { type: 'object', properties: { query: { type: 'string' } }, required: ['query'] },
}

/** One transparent pixel. */
export const PNG = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=='

/** The start of a PDF, with this many pages. */
export const pdfOf = (pages) => Buffer.from(`%PDF-1.4\n<</Type /Pages>>\n${'<</Type /Page>>\n'.repeat(pages)}`)

export const text = (text) => ({ type: 'text', text })
export const user = (...content) => ({
  role: 'user',
  content: content.map((piece) => (piece.type ? piece : text(piece))),
})
export const result = ({ id, name }, said, isError = false) => ({
  ...user(said),
  role: 'tool',
  callId: id,
  name,
  isError,
})
export const callsOf = ({ parts }) => parts.filter((part) => part.type === 'call')
export const codesOf = ({ warnings = [] }) => warnings.map(({ code }) => code)

/** A reply as the messages that it adds to a conversation, after a trip through the journal. */
export function answered(reply, model) {
  const assistant = JSON.parse(JSON.stringify({ role: 'assistant', parts: reply.parts, model }))
  return [assistant, ...callsOf(reply).map((call) => result(call, 'found'))]
}

/** Makes one call to a model, with a default for whatever the test does not care about. */
export function asker(model) {
  return (request) =>
    model.generate({
      step: 'test/model',
      messages: [user('Hello')],
      tools: [],
      maxOutputTokens: 2000,
      signal: new AbortController().signal,
      ...request,
    })
}

/** A strict server, and a client that is connected to it. */
export async function setUp(t, { config, env, ...options }) {
  const server = await modelServer(t, options)
  const model = connect({ name: server.model, baseUrl: server.url, ...config }, { ...server.env, ...env })
  return { server, model, ask: asker(model) }
}

/** What a client makes of a stream of exactly these events. */
export async function play(t, protocol, events, vendor) {
  const { ask } = await setUp(t, { protocol, vendor, reply: [{ body: sse(events) }] })
  return ask()
}

/** The error with which a promise rejects. */
export function failureOf(promise) {
  return promise.then(
    (value) => Promise.reject(new Error(`expected a failure, and got ${JSON.stringify(value)}`)),
    (error) => error,
  )
}
