import type { Model, ModelRequest, PlayedReply } from '../model.js'
import { shortHash, wireName } from '../names.js'
import { estimateMessages } from '../pricing/index.js'
import type { Exchange } from './forward.js'
import { streamOf } from './recording.js'
import type { ExternalRequest } from './request.js'

/** Has a script, or any other `Model`, answer a request in the provider's place, and writes the response for it. */
export async function answerWith(
  model: Model,
  { protocol, dialect, body, prompt }: ExternalRequest,
  call: Omit<ModelRequest, keyof ExternalRequest['prompt']>,
  exchange: Exchange,
): Promise<PlayedReply> {
  const reply: PlayedReply =
    protocol === 'embeddings'
      ? { parts: [], stop: 'end', usage: { inputTokens: estimateMessages(prompt.messages), outputTokens: 0 } }
      : await model.generate({ ...prompt, ...call })
  const parts = reply.parts.map((part) => (part.type === 'call' ? { ...part, name: wireName(part.name) } : part))
  const { stop, usage = { inputTokens: 0, outputTokens: 0 } } = reply
  const { whole, events } = dialect.write({ parts, stop, usage }, body, `stand_in_${shortHash(call.step)}`)

  const frames = events.map((event) => {
    if (typeof event === 'string') return { data: event }
    return { event: typeof event.type === 'string' ? event.type : undefined, data: JSON.stringify(event) }
  })
  const [type, text] =
    body.stream === true ? ['text/event-stream', streamOf(frames)] : ['application/json', JSON.stringify(whole)]
  Object.assign(exchange, { status: 200, headers: { 'content-type': type }, held: text, body: text })
  return { ...reply, parts }
}
