// Tools of Vercel's AI SDK, read by their shape. Nothing is imported from it.
import { messageOf, StepbookError } from '../errors.js'
import { isObject } from '../formats/json.js'
import { isSchema } from '../formats/schemas.js'
import type { Content } from '../providers/index.js'
import type { Tool } from './tool.js'

/** A tool as the AI SDK's `tool()` or `dynamicTool()` makes it. */
export interface AiSdkTool {
  inputSchema: unknown
  execute?: unknown
}

/** The rest of its fields that are used here. */
interface Definition {
  description?: unknown
  needsApproval?: boolean | ((input: unknown, options: object) => boolean | PromiseLike<boolean>)
  toModelOutput?(options: object): ModelOutput | PromiseLike<ModelOutput>
}

interface ModelOutput {
  type: string
  value?: unknown
}

type Validation = { success?: boolean; value?: unknown; error?: unknown; issues?: unknown }
type Schema = { input: Tool['input']; validate?: (value: unknown) => Validation | PromiseLike<Validation> }

/** Makes one of our tools of it. Its `toolCallId` is the step's key, which stays the same when a call is repeated. */
export function fromAiSdkTool(name: string, given: AiSdkTool): Tool<unknown> {
  const { execute } = given
  if (typeof execute !== 'function') {
    const advice = "Give it one. For a provider's own web search, use the option webSearch."
    throw new StepbookError('bad_option', `tool ${name} has no execute function. ${advice}`)
  }
  const definition = given as Definition
  const { description, needsApproval } = definition
  const { input, validate } = schemaOf(name, given.inputSchema)
  const parse = async (value: unknown): Promise<unknown> => {
    const result = (await validate?.(value)) ?? { value }
    if (result.success !== false && !result.issues) return result.value
    const fault = result.issues ? JSON.stringify(result.issues) : messageOf(result.error)
    throw new StepbookError('bad_arguments', `the arguments are invalid: ${fault}`)
  }
  return {
    name,
    description: typeof description === 'string' ? description : '',
    input,
    approve:
      typeof needsApproval === 'function'
        ? async (value) => needsApproval(await parse(value), { toolCallId: '', messages: [] })
        : needsApproval,
    async run(value, { key: toolCallId, signal: abortSignal }) {
      const input = await parse(value)
      const output = await finalValueOf(execute.call(given, input, { toolCallId, abortSignal, messages: [] }))
      return definition.toModelOutput
        ? fromModelOutput(await definition.toModelOutput({ toolCallId, input, output }))
        : output
    },
  }
}

/** The SDK takes zod schemas, its own `jsonSchema()` and `zodSchema()`, functions that return those, and Standard Schemas. */
function schemaOf(name: string, schema: unknown = { jsonSchema: { type: 'object' } }): Schema {
  if (isSchema(schema) && ('_zod' in schema || '_def' in schema)) return { input: schema }
  const { '~standard': standard, jsonSchema, validate } = Object(schema) as Record<string, unknown>
  if (isObject(standard) && isObject(standard.jsonSchema)) {
    const converter = standard.jsonSchema as { input(options: object): Tool['input'] }
    return { input: converter.input({ target: 'draft-07' }), validate: standard.validate as Schema['validate'] }
  }
  if (isObject(jsonSchema) && !(jsonSchema instanceof Promise))
    return { input: jsonSchema, validate: validate as Schema['validate'] }
  if (typeof schema === 'function' && !standard) return schemaOf(name, (schema as () => unknown)())
  const advice = "Wrap it in the AI SDK's zodSchema(), or in its jsonSchema() with a plain object."
  throw new StepbookError('bad_option', `the inputSchema of tool ${name} cannot be read as a JSON Schema. ${advice}`)
}

/** A tool that streams yields its progress, and then its result. */
async function finalValueOf(returned: unknown): Promise<unknown> {
  if (!isObject(returned) || !(Symbol.asyncIterator in returned)) return returned
  let last: unknown
  for await (const value of returned as AsyncIterable<unknown>) last = value
  return last
}

function fromModelOutput({ type, value }: ModelOutput): unknown {
  if (type.startsWith('error')) throw new Error(typeof value === 'string' ? value : JSON.stringify(value))
  return type === 'content' && Array.isArray(value) ? value.filter(isObject).map(toContent) : value
}

/** Version 7 wraps a file's data in an object. What is neither an image nor a PDF reaches the model as JSON. */
function toContent(part: Record<string, unknown>): Content {
  const { text, mediaType } = part
  const data = isObject(part.data) && !(part.data instanceof Uint8Array) ? part.data.data : part.data
  if (typeof mediaType === 'string' && (typeof data === 'string' || data instanceof Uint8Array)) {
    if (mediaType === 'application/pdf') return { type: 'file', mediaType, data }
    if (mediaType.startsWith('image')) return { type: 'image', mediaType, data }
  }
  return { type: 'text', text: typeof text === 'string' ? text : JSON.stringify(part) }
}
