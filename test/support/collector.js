// A collector on loopback that takes OTLP/JSON, and fails the test on anything that the protocol does not allow.
import { once } from 'node:events'
import http from 'node:http'
import { text } from 'node:stream/consumers'
import { z } from 'stepbook'

const hex = (length) => z.string().regex(new RegExp(`^(?!0+$)[0-9a-f]{${length}}$`))
const time = z.string().regex(/^\d{19}$/)
const value = z.union([
  z.strictObject({ stringValue: z.string() }),
  z.strictObject({ intValue: z.string().regex(/^-?\d+$/) }),
  z.strictObject({ doubleValue: z.number() }),
])
const attributes = z
  .array(z.strictObject({ key: z.string().min(1), value }))
  .transform((pairs) => Object.fromEntries(pairs.map(({ key, value }) => [key, Object.values(value)[0]])))
const span = z
  .strictObject({
    traceId: hex(32),
    spanId: hex(16),
    parentSpanId: hex(16).optional(),
    name: z.string(),
    kind: z.int().min(1).max(5),
    startTimeUnixNano: time,
    endTimeUnixNano: time,
    status: z.strictObject({ code: z.int().min(0).max(2).optional(), message: z.string().optional() }),
    attributes,
  })
  .refine((each) => each.startTimeUnixNano <= each.endTimeUnixNano)
const scopeSpans = z.strictObject({
  scope: z.strictObject({ name: z.string(), version: z.string() }),
  spans: z.array(span).min(1),
})
const exportRequest = z.strictObject({
  resourceSpans: z.tuple([
    z.strictObject({ resource: z.strictObject({ attributes }), scopeSpans: z.tuple([scopeSpans]) }),
  ]),
})

/** `reply` may answer a request itself, or leave it hanging, by returning true. Its spans are then not taken. */
export async function collector(t, reply = () => false) {
  const requests = []
  const spans = []
  const server = http.createServer(async (request, response) => {
    const body = await text(request)
    const { data, error } = exportRequest.safeParse(JSON.parse(body))
    if (error || request.method !== 'POST' || request.headers['content-type'] !== 'application/json') {
      t.fail(`a collector would refuse this: ${error ?? request.method}`)
      return response.writeHead(400).end()
    }
    const [{ resource, scopeSpans }] = data.resourceSpans
    requests.push({ url: request.url, headers: request.headers, body, resource: resource.attributes })
    if (reply(response, requests.length)) return
    spans.push(...scopeSpans[0].spans)
    response.writeHead(200, { 'content-type': 'application/json' }).end('{}')
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  t.teardown(() => (server.closeAllConnections(), server.close()))
  const url = `http://127.0.0.1:${server.address().port}`
  // With a long timeout, a loaded machine loses no span.
  const env = { OTEL_EXPORTER_OTLP_ENDPOINT: url, OTEL_EXPORTER_OTLP_TIMEOUT: '120000' }
  return { url, env, requests, spans }
}

/** One trace as indented lines of names and statuses. A span that is repeated, or has no parent there, throws. */
export function outline(spans) {
  const lines = (parent, indent) =>
    spans
      .filter(({ parentSpanId }) => parentSpanId === parent)
      .flatMap(({ spanId, name, attributes }) => [
        `${indent}${name} ${attributes['stepbook.step.status'] ?? attributes['stepbook.run.status']}`,
        ...lines(spanId, `${indent}  `),
      ])
  const distinct = (field) => new Set(spans.map((each) => each[field])).size
  const all = lines(undefined, '')
  if (distinct('traceId') !== 1 || distinct('spanId') !== spans.length || all.length !== spans.length) {
    throw new Error(`these spans are not one tree: ${JSON.stringify(spans)}`)
  }
  return all
}
