// Spend that a run causes and its envelope cannot see. It cannot be prevented, so the journal says that it happened.
import { subscribe } from 'node:diagnostics_channel'
import type { ClientRequest } from 'node:http'
import { freePathIn, providerAt, providerOf, VENDORS } from '../../providers/index.js'
import { frameIfAny, Ledger, type Run } from '../engine/index.js'

/** Azure OpenAI, Bedrock, Vertex and Vercel's gateway. */
const CLOUD_HOST =
  /\.(openai|cognitiveservices|services\.ai)\.azure\.com$|^bedrock-runtime\..*\.amazonaws\.com$|aiplatform\.googleapis\.com$|^ai-gateway\.vercel\.sh$/

interface UndiciRequest {
  method: string
  origin: string | URL
  path: string
  headers: string[] | string
}

/** A subscription belongs to the process. */
let isSubscribed = false

/** Warns the run that has started this one, if there is one, and watches for model requests that are not steps. */
export function watchForUnmeteredSpend({ id }: Run): void {
  const message = `Run ${id} was started inside this one, and spends outside this envelope. To meter its flow here, call it as a function.`
  frameIfAny()?.warn('nested_run', message)

  if (isSubscribed) return
  isSubscribed = true
  // Node's own fetch publishes here too.
  subscribe('undici:request:create', (published) => {
    const { method, origin, path, headers } = (published as { request: UndiciRequest }).request
    // The runner itself asks a server for the size of its context window.
    if (!Array.isArray(headers) || !headers.includes('stepbook')) noteRequest(method, String(origin), path)
  })
  subscribe('http.client.request.start', (published) => {
    const { request } = published as { request: ClientRequest }
    noteRequest(request.method, `${request.protocol}//${String(request.getHeader('host'))}`, request.path)
  })
}

/** A request through an HTTP proxy has a whole URL for its path. */
function noteRequest(method: string, origin: string, path: string): void {
  const frame = frameIfAny()
  if (!frame || !URL.canParse(path, origin)) return
  const url = new URL(path, origin)
  if (method !== 'POST' || freePathIn(method, url.pathname) || !isModelServer(url, frame.run)) return
  if (frame.isModelCall || Ledger.covers(frame.scope)) return
  const message =
    `A request to ${url.origin}${url.pathname} bypassed the envelope, which can neither cap nor count it. Give its SDK ` +
    '{ fetch: meteredFetch }, or give its step a reserve.'
  frame.warnOnce('unmetered_call', message, url.origin)
}

function isModelServer({ hostname, href }: URL, { settings }: Run): boolean {
  if (providerAt(hostname) !== undefined || CLOUD_HOST.test(hostname)) return true
  const fromEnv = [...VENDORS.values()].map(({ baseUrlVariable = '' }) => process.env[baseUrlVariable])
  const ofModel = VENDORS.get(providerOf(settings.model ?? ''))?.baseUrl
  return [settings.base_url ?? ofModel, ...fromEnv].some((base) => base && href.startsWith(base.replace(/\/*$/, '/')))
}
