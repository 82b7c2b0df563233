import { Refusal } from '../errors.js'
import { unknownKeyIn } from '../formats/phrases.js'
import { bodyEncoder, type BodyEncoder } from './body.js'
import type { Refused } from './fallbacks.js'
import type { Model, ModelConfig } from './model.js'
import { splitModelName } from './model-name.js'
import { VENDORS, type Vendor } from './vendors.js'

type Env = Readonly<Record<string, string | undefined>>

const MOST_LOOK_UPS = 3
const SETTINGS = [
  'name',
  'baseUrl',
  'apiKey',
  'contextTokens',
  'firstByteSeconds',
  'idleSeconds',
  'concurrency',
  'requestsPerMinute',
]

/** All that is settled about a model before its first call. */
export interface Endpoint {
  /** `PROVIDER:ID` */
  name: string
  id: string
  vendor: Vendor
  /** With no trailing slash. */
  baseUrl: string
  key: string | undefined
  proxyVariables: Env
  firstByteSeconds: number
  idleSeconds: number
}

/** What a model keeps from one call to the next. */
export interface ModelMemory {
  encodeBody: BodyEncoder
  refused: Refused
}

/** A model whose server may know the size of its context window. */
export interface ServedModel extends Model {
  /** Asks again only if the server could not answer. Returns nothing if it does not say. */
  askContextTokens(signal: AbortSignal): Promise<number | undefined>
}

/** A built-in provider's model. It sends nothing yet, and throws a `Refusal` if no call could succeed. */
export function connect(config: ModelConfig, env: Env = process.env): ServedModel {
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

  const endpoint: Endpoint = {
    name,
    id,
    vendor,
    baseUrl: baseUrlFor(config, vendor, env),
    key: keyFor(config, vendor, env),
    proxyVariables: Object.fromEntries(Object.entries(env).filter(([variable]) => /_proxy$/i.test(variable))),
    firstByteSeconds: positive(config, 'firstByteSeconds') ?? 600,
    idleSeconds: positive(config, 'idleSeconds') ?? 300,
  }
  const memory: ModelMemory = { encodeBody: bodyEncoder(), refused: { schemas: new Set(), images: new WeakSet() } }
  let asked: Promise<number | undefined> | undefined
  let failures = 0
  return {
    name,
    contextTokens: positive(config, 'contextTokens'),
    minOutputTokens: vendor.minOutputTokens,
    async generate(request) {
      // Loaded on use, so that a run that calls no live model does not wait for the HTTP client.
      const { generate } = await import('./generate.js')
      return generate(endpoint, request, memory)
    },
    askContextTokens(signal) {
      asked ??= import('./context-window.js')
        .then(({ askContextTokens }) => askContextTokens(endpoint, signal))
        // The call that follows meets the same fault, and reports it.
        .catch(() => void (++failures < MOST_LOOK_UPS && (asked = undefined)))
      return asked
    },
  }
}

function baseUrlFor({ name, baseUrl }: ModelConfig, vendor: Vendor, env: Env): string {
  const fromEnv = vendor.baseUrlVariable && env[vendor.baseUrlVariable]
  const text = baseUrl ?? (fromEnv || vendor.baseUrl)
  if (text === undefined) {
    throw new Refusal('missing_base_url', `${name} needs its server's address. Add --base-url http://HOST:PORT/v1.`)
  }

  // These messages leave the URL out, since what is wrong with it may be a secret.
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

function keyFor({ name, apiKey }: ModelConfig, vendor: Vendor, env: Env): string | undefined {
  const candidates = [apiKey, ...vendor.keyVariables.map((variable) => env[variable])]
  const key = candidates.map((candidate) => candidate?.trim()).find(Boolean)
  if (key === undefined && !vendor.keyOptional) {
    throw new Refusal('missing_key', `${name} needs a key. Set ${vendor.keyVariables.join(' or ')} and run again.`)
  }
  if (key !== undefined && /[^ -~]/.test(key)) {
    throw new Refusal('bad_key', `The key for ${name} holds a line break or a character outside ASCII. Copy it again.`)
  }
  return key
}

function positive(
  config: ModelConfig,
  setting: 'firstByteSeconds' | 'idleSeconds' | 'contextTokens',
): number | undefined {
  const value = config[setting]
  if (value === undefined || (typeof value === 'number' && value > 0)) return value
  throw new Refusal('bad_model', `${setting} for ${config.name} is ${String(value)}. Give a number above 0.`)
}
