import { z } from 'zod'
import { isObject, jsonIn } from '../../formats/json.js'
import type { Endpoint } from '../endpoint.js'
import { ModelError, type ModelFailure } from '../model.js'
import { lenient, maybeText, type Draft } from '../protocols/index.js'

/** What an error needs to know of its model: its name, and the secrets to keep out of the message. */
export type ErrorSource = Pick<Endpoint, 'name' | 'key' | 'headers'> & Partial<Pick<Endpoint, 'vendor'>>

type Headers = Record<string, string | string[] | undefined>

/** Each kind of failure that a provider reports: whether it is transient, and if not, what the user can do. */
const KINDS = {
  bad_key: { transient: false, advice: 'Check the key.' },
  forbidden: { transient: false, advice: 'Check what the key may use, and the content policy.' },
  not_found: { transient: false, advice: "Check the model's id and the base URL." },
  bad_request: { transient: false, advice: '' },
  context_overflow: { transient: false, advice: 'Shorten the prompt, or use a model with a larger context.' },
  quota: { transient: false, advice: "Add credit or raise the account's limit, then resume." },
  bad_generation: { transient: true, advice: '' },
  rate_limit: { transient: true, advice: '' },
  overloaded: { transient: true, advice: '' },
  timeout: { transient: true, advice: '' },
  server_error: { transient: true, advice: '' },
}
type Kind = keyof typeof KINDS

/** Error labels that take precedence over the HTTP status. */
const DECISIVE = byLabel([
  ['quota', 'insufficient_quota credit_balance_exhausted enforced_spend_limit_reached billing_error'],
  ['quota', 'organization_spend_limit_exceeded project_spend_limit_exceeded organization_usage_limit_exceeded'],
  ['quota', 'billing_hard_limit_reached billing_not_active usage_limit_reached blocked_api_access'],
  ['quota', 'exceeded_current_quota_error'],
  ['context_overflow', 'context_length_exceeded exceed_context_size_error request_too_large payload_too_large'],
  ['bad_request', 'string_too_long string_above_max_length token_limit_exceeded max_tokens_exceeded'],
  ['bad_key', 'invalid_api_key API_KEY_INVALID'],
  ['not_found', 'model_not_found'],
  ['bad_generation', 'tool_use_failed json_validate_failed output_parse_failed'],
])

/** Error labels that are used when there is no status, as for an error inside an HTTP 200. */
const GENERAL = byLabel([
  ['bad_key', 'authentication_error authentication'],
  ['forbidden', 'permission_error permission_denied data_residency_mismatch'],
  ['not_found', 'not_found_error not_found'],
  ['bad_request', 'invalid_request_error invalid_request invalid_prompt precondition_failed unprocessable'],
  ['quota', 'payment_required'],
  ['rate_limit', 'rate_limit_error rate_limit_exceeded slow_down too_many_requests RESOURCE_EXHAUSTED'],
  ['overloaded', 'overloaded_error provider_overloaded server_is_overloaded'],
  ['timeout', 'timeout_error timeout'],
])

const BY_STATUS: Record<number, Kind> = {
  401: 'bad_key',
  402: 'quota',
  403: 'forbidden',
  404: 'not_found',
  408: 'timeout',
  409: 'server_error',
  413: 'context_overflow',
  429: 'rate_limit',
  503: 'overloaded',
  504: 'timeout',
  524: 'timeout',
  529: 'overloaded',
}

// Anthropic, Gemini, vLLM and LM Studio have no code for an overflow, nor OpenRouter and Gemini for a daily quota.
const OVERFLOW =
  /prompt is too long|context (length|window|size|limit)|input token count.*exceeds|maximum model length/i
const DAILY_QUOTA = /free-models-per-day|PerDay/
/** A single request that exceeds the account's tokens per minute, so waiting cannot help. */
const OVER_RATE = /request too large/i
// Anthropic, xAI, OpenRouter and Gemini report these with the status of a bad request, a ban or a rate limit.
const NO_CREDIT =
  /credit balance is too low|API usage limits|(spend|spending) (limit|cap)|available credits|any credits|insufficient (balance|credits)|credits are depleted|key limit exceeded/i
const WRONG_KEY = /incorrect API key/i
// Vendors keep adding labels to these two families.
const POLICY_LABEL = /policy|^(refusal|content_filter|moderation_blocked|data_inspection_failed)$/
const IMAGE_LABEL = /(^|_)image(_|$)/

/** A provider detects these before it generates anything, so they are not billed. */
const REJECTIONS = new Set<Kind>([
  'rate_limit',
  'overloaded',
  'quota',
  'bad_key',
  'not_found',
  'context_overflow',
  'bad_request',
])

const SECRET_HEADER = /auth|key|token|secret|cookie/

const SECONDS_IN: Record<string, number> = { ms: 0.001, milli: 0.001, s: 1, m: 60, h: 3600 }

const label = lenient(z.union([z.string(), z.number()]))
const Detail = z.object({ error_code: label, reason: label, retryDelay: maybeText })
const Report = z.object({
  message: maybeText,
  detail: maybeText,
  title: maybeText,
  code: label,
  type: label,
  status: label,
  status_code: label,
  details: lenient(z.union([z.array(Detail), Detail])),
  metadata: lenient(z.object({ error_type: label, raw: maybeText })),
})

/** A `ModelError` that names the model. Providers echo keys in errors, so every message is redacted here. */
export function modelError(endpoint: ErrorSource, code: string, message: string, failure: ModelFailure): ModelError {
  return new ModelError(code, `${endpoint.name}: ${redact(message, endpoint)}`, failure)
}

/** The start of a server's text, on one line. The key is redacted first, since truncation could leave half of it. */
export function excerpt(text: string, endpoint: ErrorSource): string {
  const line = redact(text, endpoint)
    .replace(/[\s\p{Cc}]+/gu, ' ')
    .trim()
  return line.length > 500 ? `${line.slice(0, 500).toWellFormed()}...` : line
}

/** Classifies an HTTP error response. */
export function httpFailure(endpoint: ErrorSource, status: number, headers: Headers, body: string): ModelError {
  const report = read(jsonIn(body) ?? body)
  const retryAfterSeconds = retryAfter(headers) ?? report.waitSeconds
  // OpenRouter sends Retry-After with a 402 when the credit is held by calls in flight rather than spent.
  const kind = status === 402 && retryAfter(headers) !== undefined ? 'rate_limit' : kindOf(report, status)
  const hint = headers['x-should-retry']
  const hinted = (hint === 'true' || hint === 'false') && kind !== 'quota'
  return modelError(endpoint, kind, describe(`HTTP ${status}`, report.message, kind, endpoint), {
    transient: hinted ? hint === 'true' : KINDS[kind].transient,
    // After a gateway timeout, the model behind the gateway may still have run.
    billed: status === 504 || status === 524 || kind === 'bad_generation',
    ...(retryAfterSeconds !== undefined && { retryAfterSeconds }),
  })
}

/** Classifies an error inside an HTTP 200. A rejection that came before any output is not billed. */
export function streamFailure(endpoint: ErrorSource, error: unknown, hasOutput: boolean): ModelError {
  const report = read(error)
  const kind = kindOf(report, report.status)
  const message = describe('the reply failed', report.message, kind, endpoint)
  return modelError(endpoint, kind, message, {
    transient: KINDS[kind].transient,
    billed: hasOutput || !REJECTIONS.has(kind),
    ...(report.waitSeconds !== undefined && { retryAfterSeconds: report.waitSeconds }),
  })
}

/** The error for a reply that did not end with a known stop reason, with what did arrive of it. */
export function failureOf(endpoint: ErrorSource, draft: Draft, streamError?: ModelError): ModelError {
  const { code, message, failure, cause } = causeOf(endpoint, draft, streamError)
  const { usage, parts } = draft
  return new ModelError(code, message, {
    ...failure,
    ...(usage && { usage }),
    ...(parts.length > 0 && { partial: parts }),
    cause,
  })
}

function causeOf(endpoint: ErrorSource, { error, unknownReason, parts }: Draft, streamError?: ModelError): ModelError {
  if (error !== undefined)
    return streamFailure(
      endpoint,
      error,
      parts.some((part) => part.type !== 'text' || part.text),
    )
  if (unknownReason !== undefined) {
    const message = `the reply ended for the unknown reason "${excerpt(unknownReason, endpoint)}", so it may be incomplete.`
    return modelError(endpoint, 'unknown_stop', message, { transient: false, billed: true })
  }
  const message = 'the response ended before the reply was complete.'
  return streamError ?? modelError(endpoint, 'stream_cut', message, { transient: true, billed: true })
}

interface ParsedError {
  message: string
  /** The most specific first. */
  labels: string[]
  status: number | undefined
  waitSeconds: number | undefined
  json: string
}

/** Errors come bare, under `error`, in an array of one, or as plain text. */
function read(body: unknown): ParsedError {
  const outer: unknown = Array.isArray(body) ? body[0] : body
  const inner = isObject(outer) && isObject(outer.error) ? outer.error : outer
  const json = JSON.stringify(body)
  const report = Report.safeParse(inner).data ?? {}
  const plainText = [inner, isObject(inner) && inner.error].find((text) => typeof text === 'string')
  const message = report.message ?? report.detail ?? report.title ?? plainText ?? json
  const details = [report.details ?? []].flat()
  const labels = [
    ...details.flatMap((detail) => [detail.error_code, detail.reason]),
    ...[report.metadata?.error_type, report.code, report.type, report.status, report.status_code],
  ]
  const wait =
    details.find((detail) => detail.retryDelay)?.retryDelay ?? /(?:again|retry) (?:in|after) (\d.*)/i.exec(message)?.[1]
  return {
    message: [message, report.metadata?.raw].filter(Boolean).join(': '),
    labels: labels.filter((value) => typeof value === 'string'),
    status: labels.map(Number).find((value) => value >= 400 && value < 600),
    waitSeconds: wait === undefined ? undefined : secondsIn(wait),
    json,
  }
}

/** Reads the duration that a text starts with: `14s`, `250ms`, `7m12.5s` or `1 minute 30 seconds`. */
function secondsIn(text: string): number | undefined {
  const amounts = [...text.matchAll(/(\d+(?:\.\d+)?) ?(ms|milli|[smh])[a-z]* ?/gy)]
  if (amounts.length === 0) return undefined
  return amounts.reduce((total, [, amount, unit = 's']) => total + Number(amount) * (SECONDS_IN[unit] ?? 1), 0)
}

function kindOf({ labels, message, json }: ParsedError, status: number | undefined): Kind {
  const lookUp = (table: Map<string, Kind>): Kind | undefined => labels.map((name) => table.get(name)).find(Boolean)
  const byStatus =
    status === undefined ? undefined : (BY_STATUS[status] ?? (status < 500 ? 'bad_request' : 'server_error'))
  const decisive = lookUp(DECISIVE)
  if (decisive) return decisive
  if (labels.some((name) => POLICY_LABEL.test(name))) return 'forbidden'
  if (labels.some((name) => IMAGE_LABEL.test(name))) return 'bad_request'

  const kind = byStatus ?? lookUp(GENERAL)
  if (NO_CREDIT.test(message) || (kind === 'rate_limit' && DAILY_QUOTA.test(json))) return 'quota'
  if ((kind === 'rate_limit' || kind === undefined) && OVER_RATE.test(message)) return 'context_overflow'
  if (kind === 'bad_request' || kind === undefined) {
    if (OVERFLOW.test(message)) return 'context_overflow'
    if (WRONG_KEY.test(message)) return 'bad_key'
  }
  return kind ?? 'server_error'
}

function describe(what: string, serverMessage: string, kind: Kind, endpoint: ErrorSource): string {
  const variables = endpoint.vendor?.keyVariables.join(' or ')
  const advice = kind === 'bad_key' && variables ? `Check the key (${variables}).` : KINDS[kind].advice
  const quoted = excerpt(serverMessage, endpoint)
  return `${what}${quoted && ` (${quoted})`}. ${advice}`.trim()
}

function retryAfter(headers: Headers): number | undefined {
  const [milliseconds, text] = [headers['retry-after-ms'], headers['retry-after']].map((value) => [value].flat()[0])
  const waits = [
    milliseconds ? Number(milliseconds) / 1000 : NaN,
    text ? Number(text) : NaN,
    text?.endsWith('GMT') ? Math.max(0, (Date.parse(text) - Date.now()) / 1000) : NaN,
  ]
  return waits.find((seconds) => Number.isFinite(seconds) && seconds >= 0)
}

/** Text without the endpoint's key, or a secret from its headers. */
export function redact(text: string, { key = '', headers }: ErrorSource): string {
  const inHeaders = Object.entries(headers).filter(([name]) => SECRET_HEADER.test(name))
  const secrets = [key, ...inHeaders.map(([, value]) => value.replace(/^(Bearer|Basic) /i, ''))]
  // A placeholder such as "x", for a server that accepts any key, is no secret, and redacting it would garble the
  // message.
  return secrets.reduce((rest, secret) => (secret.length > 3 ? rest.replaceAll(secret, '[key]') : rest), text)
}

function byLabel(rows: [Kind, string][]): Map<string, Kind> {
  return new Map(rows.flatMap(([kind, labels]) => labels.split(' ').map((name) => [name, kind])))
}
