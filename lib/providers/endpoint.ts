import { messageOf, Refusal } from '../errors.js'
import { unknownKeyIn } from '../formats/phrases.js'
import { ModelError, type ModelConfig } from './model.js'
import { splitModelName } from './model-name.js'
import { VENDORS, type Vendor } from './vendors.js'

export type Env = Readonly<Record<string, string | undefined>>

const SETTINGS = [
  'name',
  'baseUrl',
  'apiKey',
  'headers',
  'contextTokens',
  'firstByteSeconds',
  'idleSeconds',
  'concurrency',
  'requestsPerMinute',
]

/** A request that has one of these needs no other key. */
const LOGIN_HEADERS = ['authorization', 'x-api-key', 'api-key']

/** A model's settings, resolved before its first call. */
export interface Endpoint {
  /** `PROVIDER:ID` */
  name: string
  id: string
  vendor: Vendor
  /** With no trailing slash. */
  baseUrl: string
  key: string | undefined
  /** Returns the key for the next request, if the user gave a function for it. */
  nextKey?: () => string | Promise<string>
  /** The user's own, with names in lower case. */
  headers: Record<string, string>
  proxyVariables: Env
  firstByteSeconds: number
  idleSeconds: number
  /** The size of the context window, if the user has set it. */
  contextTokens: number | undefined
}

/** Resolves a model's settings against its vendor and the environment. Throws a `Refusal` if no call could succeed. */
export function endpointOf(config: ModelConfig, env: Env): Endpoint {
  const { name } = config
  // A misspelt `baseUrl` would send the key and the prompt to the vendor's own address.
  const unknown = unknownKeyIn(config, SETTINGS)
  if (unknown) throw new Refusal('bad_model', `The model "${name}" has the ${unknown}`)
  const { provider, id } = splitModelName(name)
  const vendor = VENDORS.get(provider)
  if (!vendor) {
    throw new Refusal(
      'unknown_provider',
      `The model "${name}" names no known provider. Write PROVIDER:ID, where PROVIDER is one of ` +
        `${[...VENDORS.keys()].join(', ')}; or scripted:FILE to play a script with no network.`,
    )
  }
  if (id.trim() === '') throw new Refusal('bad_model', `The model "${name}" has no id. Write ${provider}:ID.`)

  const headers = headersFor(config)
  const { apiKey } = config
  const hasOwnLogin = typeof apiKey === 'function' || LOGIN_HEADERS.some((header) => header in headers)
  return {
    name,
    id,
    vendor,
    baseUrl: baseUrlFor(config, vendor, env),
    key:
      (typeof apiKey === 'string' && checkedKey(name, apiKey)) ||
      (hasOwnLogin ? undefined : defaultKey(name, vendor, env)),
    nextKey: typeof apiKey === 'function' ? apiKey : undefined,
    headers,
    proxyVariables: Object.fromEntries(
      Object.keys(env)
        .filter((variable) => /_proxy$/i.test(variable))
        .map((variable) => [variable, env[variable]]),
    ),
    firstByteSeconds: positive(config, 'firstByteSeconds') ?? 600,
    idleSeconds: positive(config, 'idleSeconds') ?? 300,
    contextTokens: positive(config, 'contextTokens'),
  }
}

function baseUrlFor({ name, baseUrl }: ModelConfig, vendor: Vendor, env: Env): string {
  const fromEnv = vendor.baseUrlVariable && env[vendor.baseUrlVariable]
  const text = baseUrl ?? (fromEnv || vendor.baseUrl)
  if (text === undefined) {
    throw new Refusal('missing_base_url', `${name} needs its server's address. Add --base-url http://HOST:PORT/v1.`)
  }

  // These messages omit the URL, since the invalid part may be a secret.
  const source = baseUrl === undefined && fromEnv ? vendor.baseUrlVariable : `The base URL for ${name}`
  const url = URL.canParse(text) ? new URL(text) : undefined
  if (url?.protocol !== 'http:' && url?.protocol !== 'https:') {
    throw new Refusal('bad_base_url', `${source} is not an http or https URL. Write it as http://HOST:PORT/v1.`)
  }
  if (url.username || url.password || url.search || url.hash) {
    throw new Refusal(
      'bad_base_url',
      `${source} holds credentials, a query or a fragment, and the journal would keep them. ` +
        `Remove them, and give any key in ${vendor.keyVariables[0] ?? 'apiKey'}.`,
    )
  }

  const path = url.pathname.replace(/\/+$/, '')
  const lacksV1 = vendor.addV1 === 'always' ? !path.endsWith('/v1') : vendor.addV1 === 'to-bare-host' && path === ''
  return url.origin + path + (lacksV1 ? '/v1' : '')
}

/** The endpoint for one request. A key function that fails may be a token service that is down, so that is retried. */
export async function withCurrentKey(endpoint: Endpoint): Promise<Endpoint> {
  const { name, nextKey } = endpoint
  if (!nextKey) return endpoint
  try {
    const key = await nextKey()
    if (typeof key !== 'string' || key.trim() === '') throw new Error('it returned no text')
    return { ...endpoint, key: checkedKey(name, key) }
  } catch (cause) {
    const message = `${name}: its apiKey function failed: ${messageOf(cause)}`
    throw new ModelError('bad_key', message, { transient: true, billed: false, cause })
  }
}

function defaultKey(name: string, { keyVariables, keyOptional }: Vendor, env: Env): string | undefined {
  const key = keyVariables.map((variable) => checkedKey(name, env[variable])).find(Boolean)
  if (key !== undefined || keyOptional) return key
  throw new Refusal('missing_key', `${name} needs a key. Set ${keyVariables.join(' or ')} and run again.`)
}

function checkedKey(name: string, given = ''): string | undefined {
  const key = given.trim()
  if (!/[^ -~]/.test(key)) return key || undefined
  throw new Refusal('bad_key', `The key for ${name} holds a line break or a character outside ASCII. Copy it again.`)
}

function headersFor({ name, headers = {} }: ModelConfig): Record<string, string> {
  try {
    if (Object.values(headers).some((value) => typeof value !== 'string')) throw new TypeError()
    return Object.keys(headers).length > 0 ? Object.fromEntries(new Headers(headers)) : {}
  } catch {
    // The cause would quote the value, which may be a secret.
    throw new Refusal('bad_model', `The headers for ${name} must map the names of HTTP headers to lines of text.`)
  }
}

function positive(
  config: ModelConfig,
  setting: 'firstByteSeconds' | 'idleSeconds' | 'contextTokens',
): number | undefined {
  const value = config[setting]
  if (value === undefined || (typeof value === 'number' && value > 0)) return value
  throw new Refusal('bad_model', `${setting} for ${config.name} is ${String(value)}. Give a number above 0.`)
}
