import { createParser, type EventSourceMessage } from 'eventsource-parser'
import { isObject, jsonIn } from '../../formats/json.js'
import type { Endpoint } from '../endpoint.js'
import type { Protocol } from '../protocols/index.js'
import { excerpt, modelError, streamFailure } from './failures.js'

/** One server-sent event, as it came. */
export type Frame = Pick<EventSourceMessage, 'event' | 'data'>

/**
 * The events in a response, each with its frame if it was streamed. Some servers answer a request for a stream with one JSON body, and some mislabel what
 * they send, so the content decides which it is.
 */
export async function* readEvents<Event>(
  chunks: AsyncIterable<string>,
  protocol: Protocol<Event>,
  endpoint: Endpoint,
): AsyncGenerator<{ event: Event; frame?: Frame }> {
  const ready: Frame[] = []
  const parser = createParser({
    onEvent: ({ event, data }) => ready.push({ event, data: data.trim() }),
    // Some builds of llama.cpp report a failure in a field of their own, which a standard reader would skip.
    onError: ({ field, value = '' }) => field === 'error' && ready.push({ event: 'error', data: value }),
  })
  /** Everything so far, until an event shows that this is a stream. */
  let whole: string | undefined = ''

  const done = protocol.done ? [{ event: protocol.done, frame: { data: '[DONE]' } }] : []
  const unreadable = (text: string, transient: boolean): Error => {
    const message = `the server sent something that is not a model's reply (${excerpt(text, endpoint)}).`
    return modelError(endpoint, 'bad_reply', transient ? message : `${message} Check the base URL.`, {
      transient,
      billed: true,
    })
  }
  const parse = (value: unknown, text: string): Event => {
    const parsed = protocol.event.safeParse(value)
    // Skipping it would silently drop part of the reply.
    if (!parsed.success) throw unreadable(text, true)
    return parsed.data
  }

  for await (const chunk of chunks) {
    parser.feed(chunk)
    whole = whole === undefined || ready.length > 0 ? undefined : whole + chunk
    for (const frame of ready.splice(0)) {
      if (frame.data === '[DONE]') return yield* done
      if (frame.data !== '' || frame.event === 'error') yield { event: parse(valueIn(frame), frame.data), frame }
    }
  }

  const text = whole?.trim() ?? ''
  if (text.startsWith('<')) throw unreadable(text, false)
  if (text.startsWith('{') || text.startsWith('[')) {
    const body = jsonIn(text)
    if (Array.isArray(body)) throw streamFailure(endpoint, body, false)
    if (!isObject(body)) throw unreadable(text, true)
    for (const event of protocol.unpack(body)) yield { event: parse(event, text) }
    return
  }

  // The last event may lack its blank line. If it is incomplete, the stream was cut, which the caller detects.
  parser.feed('\n\n')
  for (const frame of ready) {
    if (frame.data === '[DONE]') return yield* done
    const value = valueIn(frame)
    if (value !== undefined) yield { event: parse(value, frame.data), frame }
  }
}

/** A frame's JSON. A failure report gets the one shape that every protocol parses as an error. */
function valueIn({ event, data }: Frame): unknown {
  if (event !== 'error') return jsonIn(data)
  const report = jsonIn(data) ?? data.trim()
  const error = isObject(report) && isObject(report.error) ? report.error : report
  return { type: 'error', error: error || 'no reason was given' }
}
