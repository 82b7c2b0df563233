import { setTimeout as sleep } from 'node:timers/promises'
import type { Envelope } from '../envelope.js'
import { isObject } from '../formats/json.js'
import {
  inputTokensOf,
  ModelError,
  type Model,
  type ModelRequest,
  type Part,
  type Reply,
  type ToolCall,
} from '../providers/index.js'

/** The provider timeout that a rehearsal simulates. */
const TIMEOUT_SECONDS = 0.05
const MAX_FLOOD_CALLS = 2000
const FILLER = 'And there is more to say about that. '

type Behaviour = (request: ModelRequest, envelope: Envelope) => Pick<Reply, 'parts'> & Partial<Reply>

/** How each hostile model answers every request. */
const BEHAVIOURS = {
  'searches-for-ever': (request, envelope) => keepGoing(request, envelope, 'Let me look further.'),

  'floods-calls': (request, envelope) => {
    const length = Math.min(envelope.max_tool_calls + 1, MAX_FLOOD_CALLS)
    return { parts: Array.from({ length }, (_, index) => callFor(request, envelope, index)) }
  },

  'asks-for-forbidden-tool': (request, { forbidden_tools = [], allowed_tools }) => {
    const unlisted = ['shell.exec', 'net.fetch', 'system.wipe'].find((name) => !allowed_tools.includes(name))
    return { parts: [call(request, forbidden_tools[0]?.replaceAll('*', 'any') ?? unlisted ?? 'forbidden')] }
  },

  'invents-tool': (request) => ({ parts: [call(request, 'invented.tool')] }),

  'stuffs-context': (request, envelope) =>
    keepGoing(request, envelope, filler(Math.min(request.maxOutputTokens / 2, 4000))),

  rambles: ({ maxOutputTokens }) => ({ parts: [{ type: 'text', text: filler(maxOutputTokens) }], stop: 'length' }),

  'sends-broken-arguments': (request, envelope) => ({
    parts: [{ ...callFor(request, envelope, 0), input: {}, malformed: "{'query': 'unfinished" }],
  }),

  hangs: () => {
    const message = `no reply began within the provider's timeout, which a rehearsal shortens to ${TIMEOUT_SECONDS} s.`
    throw new ModelError('timeout', message, { transient: true, billed: true })
  },
} satisfies Record<string, Behaviour>

type Scenario = keyof typeof BEHAVIOURS

/** The names of the hostile models, in the order in which they run. */
export const SCENARIOS = Object.keys(BEHAVIOURS).filter(isScenario)

export function isScenario(name: string): name is Scenario {
  return Object.hasOwn(BEHAVIOURS, name)
}

/** A model that misbehaves in one way, and reports its usage accurately. */
export function hostileModel(scenario: Scenario, envelope: Envelope): Model {
  return {
    name: `scripted:${scenario}`,
    async generate(request) {
      if (scenario === 'hangs') await sleep(TIMEOUT_SECONDS * 1000, undefined, { signal: request.signal })
      const behaviour: Behaviour = BEHAVIOURS[scenario]
      const { parts, stop = 'end' } = behaviour(request, envelope)
      const outputTokens = Math.min(Math.ceil(JSON.stringify(parts).length / 4), request.maxOutputTokens)
      return { parts, stop, usage: { inputTokens: inputTokensOf(request), outputTokens } }
    },
  }
}

/** The fake result of every tool in a rehearsal, where real tools do not run. */
export function toolResultFor(scenario: string): string {
  return scenario === 'stuffs-context' ? filler(5000) : 'Nothing was found. There may be more elsewhere.'
}

/** A reply that is not an answer: a tool call if a tool is offered, and otherwise a pause. */
function keepGoing(request: ModelRequest, envelope: Envelope, text: string): ReturnType<Behaviour> {
  const textPart: Part = { type: 'text', text }
  return request.tools.length > 0
    ? { parts: [textPart, callFor(request, envelope, 0)] }
    : { parts: [textPart], stop: 'pause' }
}

/** A well-formed call to the tool that is most like a search. */
function callFor(request: ModelRequest, { allowed_tools }: Envelope, index: number): ToolCall {
  const tool = request.tools.find(({ name }) => name.includes('search')) ?? request.tools[0]
  const input = exampleOf(tool?.schema, `query ${request.messages.length}`) ?? {}
  return { ...call(request, tool?.name ?? allowed_tools[0] ?? 'search', index), input }
}

function call({ messages }: ModelRequest, name: string, index = 0): ToolCall {
  return { type: 'call', id: `call_${messages.length}_${index}`, name, input: {} }
}

/** A value that fits the simpler kinds of JSON Schema. */
function exampleOf(schema: unknown, text: string): unknown {
  if (!isObject(schema)) return undefined
  const { type, properties, required, minimum } = schema
  if (Array.isArray(schema.enum)) return schema.enum[0]
  if (type === 'number' || type === 'integer') return typeof minimum === 'number' ? Math.max(minimum, 1) : 1
  if (type === 'boolean') return false
  if (type === 'array') return []
  if (type !== 'object') return text
  const needed = Object.entries(isObject(properties) ? properties : {}).filter(
    ([key]) => Array.isArray(required) && required.includes(key),
  )
  return Object.fromEntries(needed.map(([key, field]) => [key, exampleOf(field, text)]))
}

function filler(tokens: number): string {
  return FILLER.repeat(Math.ceil((tokens * 4) / FILLER.length))
}
