import { StepbookError } from '../errors.js'
import {
  endpointOf,
  freePathIn,
  pricingFor,
  providerAt,
  providerOf,
  VENDORS,
  type ExternalRequest,
} from '../providers/index.js'
import { currentStep, type RunView } from '../run/index.js'
import { relay } from './relay.js'
import type { Route, Router } from './request-step.js'
import { fail, FetchResponder } from './responder.js'

/** These describe the request as the SDK would have sent it, and the relay sends its own. */
const NOT_FORWARDED = /^(host|connection|content-length|content-type|accept-encoding|transfer-encoding)$/

/**
 * A `fetch` that puts any SDK under the run's envelope, as in `new OpenAI({ fetch: meteredFetch })`. Each model request
 * is a step: it is reserved first, and a resume serves it from the journal. It must be called inside a run.
 */
export async function meteredFetch(input: string | URL | Request, init?: RequestInit): Promise<Response> {
  const caller = currentStep()
  // The SDK is the `model` of an agent or a `generate`, whose step has this call already.
  if (caller.isModelCall) return fetch(input, init)
  const request = new Request(input, init)
  const { method } = request
  const { pathname } = new URL(request.url)
  // Reading or deleting what a provider stores costs nothing.
  const isFree = method === 'GET' || method === 'DELETE' || freePathIn(method, pathname) !== undefined
  if (isFree && !caller.run.isTest) return fetch(request)

  const body = await request.text()
  // A `Request` follows the signal that it was given only for as long as it is not collected.
  const responder = new FetchResponder(init?.signal ?? (input instanceof Request ? input : request).signal)
  const route: Router = (asked) => routeFor(request, asked, caller.run)
  if (isFree) fail(responder, new StepbookError('not_found', `a test does not send ${method} ${pathname}.`), 404)
  else relay(caller, { method, pathname, body, responder }, route).catch((error: unknown) => fail(responder, error))
  return responder.response
}

/** To where the SDK sent it. The SDK has brought its own key, and has its own timeouts. */
async function routeFor({ url, headers: given }: Request, asked: ExternalRequest, run: RunView): Promise<Route> {
  const { origin, pathname, search } = new URL(url)
  const name = `${await providerFor(url, asked, run)}:${asked.id}`
  const headers = Object.fromEntries([...given].filter(([header]) => !NOT_FORWARDED.test(header)))
  const config = { name, baseUrl: origin, headers, apiKey: () => '', firstByteSeconds: Infinity, idleSeconds: Infinity }
  const endpoint = { ...endpointOf(config, process.env), baseUrl: origin }
  return { name, connect: () => ({ endpoint, path: pathname + search, headers: {} }) }
}

/** Whose prices apply. A server that is unknown, such as a company's proxy, is taken to charge what the model's maker does. */
async function providerFor(url: string, { protocol, id }: ExternalRequest, { settings }: RunView): Promise<string> {
  const { model, base_url, envelope } = settings
  const own = providerOf(model ?? '')
  const ownUrl = base_url ?? VENDORS.get(own)?.baseUrl
  const known =
    providerAt(new URL(url).hostname) ?? (VENDORS.has(own) && ownUrl && url.startsWith(ownUrl) ? own : undefined)
  if (known !== undefined) return known

  const priced = Object.keys(envelope.prices ?? {})
    .map(providerOf)
    .find((provider) => VENDORS.has(provider) && envelope.prices?.[`${provider}:${id}`])
  const maker = protocol === 'anthropic' || id.startsWith('claude') ? 'anthropic' : 'openai'
  return priced ?? ((await pricingFor(`${maker}:${id}`, undefined)).known ? maker : 'local')
}
