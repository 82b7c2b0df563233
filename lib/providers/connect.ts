import type { Client } from './client.js'
import { endpointOf, withCurrentKey, type Endpoint, type Env } from './endpoint.js'
import type { Model, ModelConfig } from './model.js'

const MAX_LOOKUPS = 3

/** A model whose server may know the size of its context window. */
export interface ServedModel extends Model {
  /** Cached, unless the lookup failed. Returns undefined if the server does not report the size. */
  askContextTokens(signal: AbortSignal): Promise<number | undefined>
}

/** Creates a built-in provider's model without sending anything. Throws a `Refusal` if no call could succeed. */
export function connect(config: ModelConfig, env: Env = process.env): ServedModel {
  const endpoint = endpointOf(config, env)
  let client: Promise<Client> | undefined
  let lookup: Promise<number | undefined> | undefined
  let failures = 0
  return {
    name: endpoint.name,
    contextTokens: endpoint.contextTokens,
    minOutputTokens: endpoint.vendor.minOutputTokens,
    async generate(request) {
      // Loaded on use, so that a run that calls no live model does not wait for the HTTP client.
      client ??= import('./client.js').then(({ clientFor }) => clientFor(endpoint))
      return (await client).generate(request)
    },
    askContextTokens(signal) {
      lookup ??= lookUpContextTokens(endpoint, signal)
        // The model call that follows hits the same error, and reports it.
        .catch(() => void (++failures < MAX_LOOKUPS && (lookup = undefined)))
      return lookup
    },
  }
}

async function lookUpContextTokens(endpoint: Endpoint, signal: AbortSignal): Promise<number | undefined> {
  const { askContextTokens } = await import('./transport/index.js')
  return askContextTokens(await withCurrentKey(endpoint), signal)
}
