import { z } from 'zod'
import { StepbookError } from '../errors.js'
import { isObject } from '../formats/json.js'
import { wireName, type JsonSchema, type ToolSpec } from '../providers/index.js'
import { callback, checkOptions, onceSchema, seconds, type Recover, type StepContext } from '../run/index.js'
import { bothForms } from './schemas.js'

/** Holds the description that one of Stepbook's own tools came with. */
const OWN_DESCRIPTION = Symbol('own description')
/**
 * What the model is told of the arguments of Stepbook's own tools, by their schemas. It is not in the schemas, since a
 * resume compares those where a flow has reworded a tool or borrowed its input.
 */
const argumentNotes = new WeakMap<object, Record<string, string>>()

/** Something that a model may call. It is a plain object, so `{ ...git.commit, approve: true }` is a tool too. */
export interface Tool<Input = never, Output = unknown> {
  /** The name that the envelope allows it by. */
  name: string
  description: string
  /** A zod schema or a JSON Schema, of an object. */
  input: z.core.$ZodType | JsonSchema
  /** Gives text, data or images. What it throws goes to the model as an error result. */
  run: (input: Input, context: StepContext) => Output | Promise<Output>
  /** Default 600. */
  timeoutSeconds?: number
  /** As for a step: a call that was cut off is not repeated on a guess. */
  once?: boolean | { recover: Recover<Input, Output> }
  /** Whether a call waits for a person's approval. A function must give the same verdict on a resume. */
  approve?: boolean | ((input: Input) => boolean | Promise<boolean>)
  /** Says that it changes nothing, so that it may run beside other such calls of the same reply. */
  readOnly?: boolean
  [OWN_DESCRIPTION]?: string
}

type Definition<Schema, Input, Output> = Omit<Tool<Input, Output>, 'input'> & { input: Schema }

export const toolSchema = z.strictObject(
  {
    name: z.string('it must be text').min(1, 'it must not be empty'),
    description: z.string('it must be text that tells the model what the tool is for'),
    input: z.custom(isObject, 'it must be a zod schema or a JSON Schema'),
    run: callback,
    timeoutSeconds: seconds.optional(),
    once: onceSchema.optional(),
    approve: z.union([z.boolean(), callback], 'it must be true, or a function of the input').optional(),
    readOnly: z.boolean('it must be true or false').optional(),
  },
  'it must be a tool, as tool() makes',
)

/** Defines a tool. Its `run` gets input that has passed the schema. */
export function tool<Schema extends z.core.$ZodType, Output>(
  definition: Definition<Schema, z.output<Schema>, Output>,
): Tool<z.output<Schema>, Output>
export function tool<Input = Record<string, unknown>, Output = unknown>(
  definition: Definition<JsonSchema, Input, Output>,
): Tool<Input, Output>
export function tool(definition: Tool): Tool {
  checkOptions(toolSchema, definition, `tool ${definition.name}`)
  return definition
}

/** Defines one of Stepbook's own tools. A later version may reword it without contradicting recorded runs. */
export function builtInTool<Schema extends z.core.$ZodType, Output>({
  notes,
  ...definition
}: Definition<Schema, z.output<Schema>, Output> & { notes?: Record<string, string> }): Tool<z.output<Schema>, Output> {
  if (notes) argumentNotes.set(definition.input, notes)
  return { ...definition, [OWN_DESCRIPTION]: definition.description }
}

/** A tool with its schema in both forms. */
export interface ReadyTool {
  tool: Tool
  spec: ToolSpec
  validator: z.core.$ZodType
  /** What a resume compares. */
  identity: unknown
}

/** Works out a tool's schemas. Throws `bad_option` if its input is not an object that can be checked. */
export function ready(tool: Tool): ReadyTool {
  const { name, description, input } = tool
  const { json: schema, validator } = bothForms(input, `the input of tool ${name}`)
  if (schema.type !== undefined && schema.type !== 'object') {
    throw new StepbookError('bad_option', `the input of tool ${name} must be an object, such as z.object({ … }).`)
  }
  const spec = { name, description, schema: { type: 'object', ...schema } }
  const identity = tool[OWN_DESCRIPTION] === description ? name : spec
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

/** The tool that a model means, by its declared name or by its name on the wire. */
export function toolNamed(name: string, tools: readonly ReadyTool[]): ReadyTool | undefined {
  return tools.find(({ spec }) => spec.name === name) ?? tools.find(({ spec }) => wireName(spec.name) === name)
}
