import { createParser } from 'eventsource-parser'
import { isObject, jsonIn } from '../../formats/json.js'
import type { Endpoint } from '../endpoint.js'
import type { Protocol } from '../protocols/index.js'
import { excerpt, modelError, streamFailure } from './failures.js'

/**
 * The events in a response. Some servers answer a request for a stream with one JSON body, and some mislabel what
 * they send, so the content decides which it is.
 */
export async function* readEvents<Event>(
  chunks: AsyncIterable<string>,
  protocol: Protocol<Event>,
  endpoint: Endpoint,
): AsyncGenerator<Event> {
  const ready: string[] = []
  const parser = createParser({
    onEvent: ({ event, data }) => ready.push(event === 'error' ? asError(data) : data.trim()),
    // Some builds of llama.cpp report a failure in a field of their own, which a standard reader would skip.
    onError: ({ field, value = '' }) => field === 'error' && ready.push(asError(value)),
  })
  /** Everything so far, until an event shows that this is a stream. */
  let whole: string | undefined = ''

  const done = protocol.done ? [protocol.done] : []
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
    for (const data of ready.splice(0)) {
      if (data === '[DONE]') return yield* done
      if (data !== '') yield parse(jsonIn(data), data)
    }
  }

  const text = whole?.trim() ?? ''
  if (text.startsWith('<')) throw unreadable(text, false)
  if (text.startsWith('{') || text.startsWith('[')) {
    const body = jsonIn(text)
    if (Array.isArray(body)) throw streamFailure(endpoint, body, false)
    if (!isObject(body)) throw unreadable(text, true)
    for (const event of protocol.unpack(body)) yield parse(event, text)
    return
  }

  // The last event may lack its blank line. If it is incomplete, the stream was cut, which the caller detects.
  parser.feed('\n\n')
  for (const data of ready) {
    if (data === '[DONE]') return yield* done
    const value = jsonIn(data)
    if (value !== undefined) yield parse(value, data)
  }
}

/** Wraps a failure report in the one shape that every protocol parses as an error. */
function asError(text: string): string {
  const report = jsonIn(text) ?? text.trim()
  const error = isObject(report) && isObject(report.error) ? report.error : report
  return JSON.stringify({ type: 'error', error: error || 'no reason was given' })
}
