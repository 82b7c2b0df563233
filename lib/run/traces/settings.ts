import { validateHeaderName, validateHeaderValue } from 'node:http'
import { Refusal } from '../../errors.js'

/** Where spans go, and what they hold. */
export interface TraceSettings {
  url: URL
  headers: Record<string, string>
  /** How long the collector has to answer, if the user has said. */
  timeoutMs?: number
  resource: Record<string, string>
  /** Whether the user has asked for inputs, outputs and error messages. */
  withContent: boolean
}

interface Variable {
  name: string
  value: string
}

/** Reads OpenTelemetry's standard variables. A refusal names the variable and never its value, which may hold a key. */
export function traceSettings(): TraceSettings {
  const protocol = exporterVariable('PROTOCOL')
  // A collector's HTTP port takes JSON as well as protobuf.
  if (protocol && !protocol.value.startsWith('http/')) {
    throw invalid(protocol, "must be http/json or http/protobuf. Use the collector's HTTP port, usually 4318")
  }
  const timeout = exporterVariable('TIMEOUT')
  if (timeout && !/^[1-9]\d{0,8}$/.test(timeout.value)) throw invalid(timeout, 'must be a number of milliseconds')
  const service = variable('OTEL_SERVICE_NAME')
  const capture = variable('OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT')
  return {
    url: urlOf(exporterVariable('ENDPOINT')),
    headers: headersOf(exporterVariable('HEADERS')),
    timeoutMs: timeout && Number(timeout.value),
    resource: { ...pairsOf(variable('OTEL_RESOURCE_ATTRIBUTES')), ...(service && { 'service.name': service.value }) },
    withContent: /^(true|span_only|span_and_event)$/i.test(capture?.value ?? ''),
  }
}

/** An empty one counts as not set. */
function variable(name: string): Variable | undefined {
  const value = process.env[name]?.trim()
  return value ? { name, value } : undefined
}

function exporterVariable(setting: string): Variable | undefined {
  return variable(`OTEL_EXPORTER_OTLP_TRACES_${setting}`) ?? variable(`OTEL_EXPORTER_OTLP_${setting}`)
}

function urlOf(endpoint: Variable | undefined): URL {
  const example = 'such as http://localhost:4318'
  if (!endpoint) {
    throw new Refusal('bad_otlp', `spans have nowhere to go. Set OTEL_EXPORTER_OTLP_ENDPOINT to a URL, ${example}.`)
  }
  if (!/^https?:\/\//i.test(endpoint.value) || !URL.canParse(endpoint.value)) {
    throw invalid(endpoint, `must be a URL, ${example}`)
  }
  const url = new URL(endpoint.value)
  if (url.username || url.password) throw invalid(endpoint, 'holds a login. Put that in OTEL_EXPORTER_OTLP_HEADERS')
  if (!endpoint.name.includes('TRACES')) url.pathname = url.pathname.replace(/\/*$/, '/v1/traces')
  return url
}

function headersOf(given: Variable | undefined): Record<string, string> {
  if (!given) return {}
  const headers = Object.entries(pairsOf(given)).map(([name, value]) => [name.toLowerCase(), value] as const)
  try {
    for (const [name, value] of headers) {
      validateHeaderName(name)
      validateHeaderValue(name, value)
    }
  } catch {
    throw invalid(given, 'has a character that a header cannot hold')
  }
  return Object.fromEntries(headers)
}

/** Parses `a=1,b=two%20words`. */
function pairsOf(given: Variable | undefined): Record<string, string> {
  if (!given) return {}
  const malformed = invalid(given, 'must be NAME=VALUE pairs between commas, with any other "," or "%" percent-encoded')
  const pairOf = (item: string): [string, string] => {
    const at = item.indexOf('=')
    if (at < 1) throw malformed
    try {
      return [item.slice(0, at).trim(), decodeURIComponent(item.slice(at + 1).trim())]
    } catch {
      throw malformed
    }
  }
  const items = given.value.split(',').map((item) => item.trim())
  return Object.fromEntries(items.filter(Boolean).map(pairOf))
}

function invalid({ name }: Variable, why: string): Refusal {
  return new Refusal('bad_otlp', `${name} ${why}.`)
}
