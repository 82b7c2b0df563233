const BYTES_PER_TOKEN = 4
const IMAGE_TOKENS = 1000

/** What the model says for a test's turn: cut to the request's cap, with ids for its calls, and its usage. */
export function replyFor(turn, request, serial) {
  let room = request.maxOutputTokens * BYTES_PER_TOKEN
  let truncated = false
  const fit = (text = '') => {
    const kept = new TextDecoder().decode(Buffer.from(text).subarray(0, room), { stream: true })
    truncated ||= kept !== text
    room = truncated ? 0 : room - Buffer.byteLength(kept)
    return kept
  }

  const reasoning = fit(turn.reasoning)
  const text = fit(turn.text)
  const calls = (turn.calls ?? []).flatMap((call, at) => {
    if (fit(call.name) !== call.name) return []
    return {
      id: `call_${serial}_${at}`,
      name: call.name,
      json: fit(call.arguments ?? JSON.stringify(call.input ?? {})),
    }
  })
  const output = Math.max(1, Math.ceil(request.maxOutputTokens - room / BYTES_PER_TOKEN))
  const billed = { input: inputTokens(request), output, cacheRead: 0, cacheWrite: 0, ...turn.usage }
  const stop = truncated ? 'length' : (turn.stop ?? 'end')
  const searches = Math.min(turn.searches ?? 0, request.maxSearches ?? 0)
  return { serial, searches, reasoning, text, calls, stop, billed, usage: turn.usage === null ? undefined : billed }
}

/** A text in two halves, as a stream would bring it. */
export function pieces(text) {
  const characters = [...text]
  const half = Math.ceil(characters.length / 2)
  return [characters.slice(0, half).join(''), characters.slice(half).join('')].filter(Boolean)
}

function inputTokens({ system, body, messages }) {
  const said = messages.flatMap(({ role, text, calls = [] }) => [
    role,
    text,
    ...calls.map((call) => JSON.stringify(call)),
  ])
  const bytes = Buffer.byteLength([system, JSON.stringify(body.tools), ...said].join(' '))
  const images = messages.reduce((count, message) => count + (message.images?.length ?? 0), 0)
  return Math.ceil(bytes / BYTES_PER_TOKEN) + images * IMAGE_TOKENS
}
