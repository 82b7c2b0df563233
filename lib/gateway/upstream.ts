// Where the gateway sends a program's requests. The program chooses the model's id, and nothing else of the destination.
import type { IncomingHttpHeaders } from 'node:http'
import {
  loadExternal,
  providerOf,
  VENDORS,
  type WholeResponse,
  type ExternalRequest,
  type ModelConfig,
} from '../providers/index.js'
import type { RunView } from '../run/index.js'
import type { Route } from './request-step.js'

/** The program's headers that reach the provider. Others could choose another account, or another host behind a proxy. */
const FORWARDED = ['accept', 'user-agent', 'anthropic-version', 'anthropic-beta', 'openai-beta']

/** A run whose model is a script, or any other that is not a built-in provider's, answers every request with that. */
export async function routeFor(
  run: RunView,
  { protocol, path, id }: ExternalRequest,
  headers: IncomingHttpHeaders,
): Promise<Route> {
  const config = configFor(run, protocol === 'anthropic', id)
  if (!config) {
    const { model } = await run.models.get()
    return { name: run.settings.model ?? model.name, model }
  }
  const { upstreamOf } = await loadExternal()
  return { name: config.name, connect: () => upstreamOf(config, protocol === 'anthropic', path, forwarded(headers)) }
}

/** Passes on a request that costs nothing, such as for the list of models. Returns nothing if there is no server. */
export async function askFree(
  run: RunView,
  path: string,
  headers: IncomingHttpHeaders,
  init: { method: string; body?: string; signal: AbortSignal },
): Promise<WholeResponse | undefined> {
  const isAnthropic = 'anthropic-version' in headers
  const config = configFor(run, isAnthropic, 'any')
  if (!config || run.isTest) return undefined
  const { forwardFree, upstreamOf } = await loadExternal()
  return forwardFree(await upstreamOf(config, isAnthropic, path, forwarded(headers)), init)
}

/** The provider of the run's model if that speaks the protocol, and otherwise the protocol's own. */
function configFor({ models, settings }: RunView, isAnthropic: boolean, id: string): ModelConfig | undefined {
  const maker = isAnthropic ? 'anthropic' : 'openai'
  if (settings.model === null) {
    const hasKey = VENDORS.get(maker)?.keyVariables.some((variable) => process.env[variable])
    const { base_url: baseUrl } = settings
    return baseUrl === null ? { name: `${maker}:${id}` } : { name: `${hasKey ? maker : 'local'}:${id}`, baseUrl }
  }
  const provider = providerOf(settings.model)
  const [own, vendor] = [models.mainConfig, VENDORS.get(provider)]
  if (!own || !vendor) return undefined
  // Local servers speak all three protocols.
  const speaksIt = vendor.keyOptional ?? (vendor.protocol === 'anthropic') === isAnthropic
  return speaksIt ? { ...own, name: `${provider}:${id}` } : { name: `${maker}:${id}` }
}

function forwarded(headers: IncomingHttpHeaders): Record<string, string> {
  return Object.fromEntries(FORWARDED.flatMap((name) => (name in headers ? [[name, String(headers[name])]] : [])))
}
