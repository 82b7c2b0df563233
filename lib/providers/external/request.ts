import { StepbookError } from '../../errors.js'
import { isObject, jsonIn } from '../../formats/json.js'
import { AFFECTS_PRICE, effectOfField } from '../fields.js'
import type { Json, Warning } from '../protocols/index.js'
import type { ProtocolName } from '../vendors.js'
import { anthropic } from './anthropic.js'
import { chat } from './chat.js'
import { unmeterable, type Dialect, type Reading } from './dialect.js'
import { embeddings } from './embeddings.js'
import { responses } from './responses.js'

const ROUTES: { protocol: ProtocolName | 'embeddings'; path: string; dialect: Dialect }[] = [
  { protocol: 'chat', path: '/chat/completions', dialect: chat },
  { protocol: 'responses', path: '/responses', dialect: responses },
  { protocol: 'anthropic', path: '/messages', dialect: anthropic },
  { protocol: 'embeddings', path: '/embeddings', dialect: embeddings },
]

const KNOWN_CAPS = ['max_tokens', 'max_completion_tokens', 'max_output_tokens']
/** SDKs fill these with ids that differ in each process, and they do not change the reply. */
const VOLATILE = ['metadata', 'user', 'safety_identifier', 'prompt_cache_key', 'session_id']
/** Values of a field in `AFFECTS_PRICE` under which the usual price holds. */
const USUAL = /^(auto|default|standard|standard_only|flex|global)$/

/** A model request that another SDK or program has written. */
export interface ExternalRequest extends Reading, Readonly<(typeof ROUTES)[number]> {
  /** The model's id, with no provider. */
  id: string
  body: Json
  /** What must be the same for a recorded reply to stand. */
  identity: unknown
  warnings: Warning[]
}

/** Reads a request. Throws `unmeterable` if what it would spend cannot be reserved, and `bad_request` if it is invalid. */
export function readRequest(method: string, pathname: string, text: string): ExternalRequest {
  const route = ROUTES.find(({ path }) => method === 'POST' && pathname.endsWith(path))
  if (!route) {
    const advice =
      'It meters Chat Completions, Responses, Messages and embeddings. Call others in a step that has reserve.'
    throw unmeterable(`${method} ${pathname}`, advice)
  }
  const body = jsonIn(text)
  if (!isObject(body) || typeof body.model !== 'string' || body.model.trim() === '') {
    throw new StepbookError(
      'bad_request',
      `the body of ${method} ${pathname} must be uncompressed JSON that names a "model".`,
    )
  }
  for (const [field, value] of Object.entries(body)) {
    const effect = value === null ? undefined : effectOfField(field)
    const isSafe = effect === 'cap' ? KNOWN_CAPS.includes(field) : value === 1 || value === false
    if (effect && !isSafe)
      throw unmeterable(`the field "${field}"`, 'It could multiply or lengthen the output. Leave it out.')
  }
  const identity = [
    route.protocol,
    Object.fromEntries(Object.entries(body).filter(([field]) => !VOLATILE.includes(field))),
  ]
  return { ...route, ...route.dialect.read(body), id: body.model, body, identity, warnings: priceWarnings(body) }
}

function priceWarnings(body: Json): Warning[] {
  const unusual = AFFECTS_PRICE.filter((field) => typeof body[field] === 'string' && !USUAL.test(body[field]))
  return unusual.map((field) => ({
    code: 'price_may_differ',
    message: `A request sets ${field}, which can change what it costs. Set the envelope's "prices" to match it.`,
  }))
}
