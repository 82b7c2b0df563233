import { z } from 'zod'
import { StepbookError } from '../errors.js'
import { isObject } from '../formats/json.js'
import { isSchema, type Schema as AnySchema } from '../formats/schemas.js'
import { wireName, type JsonSchema, type ToolSpec } from '../providers/index.js'
import { callback, checkOptions, onceSchema, seconds, type Recover, type StepContext } from '../run/index.js'
import { compileSchema } from './schemas.js'

/** Holds a built-in tool's original description. */
const BUILT_IN_DESCRIPTION = Symbol('own description')
/**
 * Argument descriptions of built-in tools, keyed by input schema. They are kept out of the schemas because a resume
 * compares the schema when a flow has reworded a tool or reused its input.
 */
const argumentNotes = new WeakMap<object, Record<string, string>>()

/** Something that a model may call. It is a plain object, so `{ ...git.commit, approve: true }` is a tool too. */
export interface Tool<Input = never, Output = unknown> {
  /** The name that the envelope's tool lists refer to. */
  name: string
  description: string
  /** The schema of an object: a zod schema, a Standard Schema or a JSON Schema. */
  input: AnySchema | JsonSchema
  /** Returns text, data or images. An error that it throws is sent to the model as an error result. */
  run: (input: Input, context: StepContext) => Output | Promise<Output>
  /** Default 600. */
  timeoutSeconds?: number
  /** As for a step: an interrupted call that may already have run is not repeated automatically. */
  once?: boolean | { recover: Recover<Input, Output> }
  /** Whether a call waits for a person's approval. A function must return the same result on a resume. */
  approve?: boolean | ((input: Input) => boolean | Promise<boolean>)
  /** Declares that the tool has no side effects, so it may run concurrently with a reply's other read-only calls. */
  readOnly?: boolean
  [BUILT_IN_DESCRIPTION]?: string
}

type Definition<Schema, Input, Output> = Omit<Tool<Input, Output>, 'input'> & { input: Schema }

export const anySchema = z.custom(
  (value) => isObject(value) || isSchema(value),
  'it must be a zod schema or a JSON Schema',
)

export const toolSchema = z.strictObject(
  {
    name: z.string('it must be text').min(1, 'it must not be empty'),
    description: z.string('it must be text that tells the model what the tool is for'),
    input: anySchema,
    run: callback,
    timeoutSeconds: seconds.optional(),
    once: onceSchema.optional(),
    approve: z.union([z.boolean(), callback], 'it must be true, or a function of the input').optional(),
    readOnly: z.boolean('it must be true or false').optional(),
  },
  'it must be a tool, as tool() makes',
)

/** Defines a tool. Its `run` receives input that has been validated against the schema. */
export function tool<Schema extends z.core.$ZodType, Output>(
  definition: Definition<Schema, z.output<Schema>, Output>,
): Tool<z.output<Schema>, Output>
export function tool<Input, Output>(
  definition: Definition<AnySchema<Input>, NoInfer<Input>, Output>,
): Tool<Input, Output>
export function tool<Input = Record<string, unknown>, Output = unknown>(
  // eslint-disable-next-line @typescript-eslint/unified-signatures -- only a JSON Schema leaves the input's type to `run`
  definition: Definition<JsonSchema, Input, Output>,
): Tool<Input, Output>
export function tool(definition: Tool): Tool {
  checkOptions(toolSchema, definition, `tool ${definition.name}`)
  return definition
}

/** Defines a built-in tool. A later version may reword it without causing a replay mismatch in recorded runs. */
export function builtInTool<Schema extends z.core.$ZodType, Output>({
  notes,
  ...definition
}: Definition<Schema, z.output<Schema>, Output> & { notes?: Record<string, string> }): Tool<z.output<Schema>, Output> {
  if (notes) argumentNotes.set(definition.input, notes)
  return { ...definition, [BUILT_IN_DESCRIPTION]: definition.description }
}

/** A tool with its spec for the model and its input validator. */
export interface PreparedTool {
  tool: Tool
  spec: ToolSpec
  validator: z.core.$ZodType
  /** What a resume compares to detect a changed tool. */
  identity: unknown
}

/** Compiles a tool's input schema. Throws `bad_option` unless it is a usable object schema. */
export function prepareTool(tool: Tool): PreparedTool {
  const { name, description, input } = tool
  const { json: schema, validator } = compileSchema(input, `the input of tool ${name}`)
  if (schema.type !== undefined && schema.type !== 'object') {
    throw new StepbookError('bad_option', `the input of tool ${name} must be an object, such as z.object({ … }).`)
  }
  const spec = { name, description, schema: { type: 'object', ...schema } }
  const identity = tool[BUILT_IN_DESCRIPTION] === description ? name : spec
  return { tool, spec: { ...spec, schema: withNotes(spec.schema, argumentNotes.get(input)) }, validator, identity }
}

function withNotes(schema: JsonSchema, notes: Record<string, string> | undefined): JsonSchema {
  if (!notes || !isObject(schema.properties)) return schema
  const noted = Object.entries(schema.properties).map(([key, property]): [string, unknown] => [
    key,
    notes[key] && isObject(property) ? { ...property, description: notes[key] } : property,
  ])
  return { ...schema, properties: Object.fromEntries(noted) }
}

/** Finds a tool by its declared name, else by its wire name. */
export function findTool(name: string, tools: readonly PreparedTool[]): PreparedTool | undefined {
  return tools.find(({ spec }) => spec.name === name) ?? tools.find(({ spec }) => wireName(spec.name) === name)
}
