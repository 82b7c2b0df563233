import fs from 'node:fs'
import path from 'node:path'
import { z } from 'zod'
import { messageOf, Refusal } from '../../errors.js'
import { isObject } from '../../formats/json.js'
import { isSchema, shapeOf, toZod, type Schema } from '../../formats/schemas.js'
import { describeIssues } from '../../formats/typed.js'
import { assertExpectedFlow } from './flow-digest.js'
import { importFlow } from './import-flow.js'

type FlowFunction<Input, Output> = (input: Input) => Output | Promise<Output>

/** An async function, a module whose default export is one, or the path of such a module. */
export type Flow<Input = never, Output = unknown> =
  string | FlowFunction<Input, Output> | { default: FlowFunction<Input, Output>; input?: Schema }

export interface LoadedFlow {
  main: (input: unknown) => unknown
  /** The flow's `input` export. */
  schema?: z.core.$ZodType
}

/** What the journal calls the flow of `stepbook wrap`, which has no file. */
export const WRAP_FLOW = 'stepbook wrap'

/** How the journal names a flow: by its absolute path, or else by the name of its function. */
export function nameOf(flow: Flow): string {
  if (typeof flow === 'string') return path.resolve(flow)
  const main: unknown = isObject(flow) ? flow.default : flow
  return (typeof main === 'function' && main.name) || 'flow'
}

/** The file that a run was started from. */
export function recordedFlow(id: string, { flow }: { flow: string }): string {
  if (path.isAbsolute(flow)) return flow
  if (flow === WRAP_FLOW) {
    const advice = 'Write a flow that calls exec with gateway: true.'
    throw new Refusal('bad_flow', `run ${id} was started by ${WRAP_FLOW}, and has no flow's file to send. ${advice}`)
  }
  throw new Refusal(
    'bad_flow',
    `run ${id} was started by a program. Name its flow with --flow FILE, or go on from a program.`,
  )
}

/** Imports a flow and checks its exports. Under each `cacheKey` its files have module variables of their own. */
export async function loadFlow(flow: Flow, cacheKey?: string): Promise<LoadedFlow> {
  const exported: unknown = typeof flow === 'string' ? await exportsOf(path.resolve(flow), cacheKey) : flow
  if (typeof flow === 'string') assertExpectedFlow(flow)
  const { default: main, input: schema } = isObject(exported) ? exported : { default: exported, input: undefined }
  if (!isFunction(main)) {
    throw new Refusal('bad_flow', `${nameOf(flow)}: a flow must be a function. Write: export default async function …`)
  }
  if (schema !== undefined && !isSchema(schema)) {
    throw new Refusal('bad_flow', `${nameOf(flow)}: its "input" export must be a schema, such as z.object({ … }).`)
  }
  return { main, schema: schema && toZod(schema) }
}

/** Checks a run's input against the flow's schema. Returns what the flow will get, and the keys that the schema drops. */
export async function parseInput(
  { schema }: LoadedFlow,
  given: unknown,
): Promise<{ input: unknown; dropped: string[] }> {
  if (!schema) return { input: given, dropped: [] }
  let parsed = await z.safeParseAsync(schema, given)
  if (!parsed.success && given === undefined) parsed = await z.safeParseAsync(schema, {})
  if (!parsed.success) {
    const revived = withDates(given, parsed.error)
    if (revived !== given) parsed = await z.safeParseAsync(schema, revived)
  }
  if (!parsed.success)
    throw new Refusal('bad_input', `the input does not fit the flow:\n${describeIssues(parsed.error)}`)

  const input = parsed.data
  const isStripped = isObject(given) && isObject(input) && shapeOf(schema) instanceof z.ZodObject
  return { input, dropped: isStripped ? Object.keys(given).filter((key) => !(key in input)) : [] }
}

/** JSON has no dates, so a time in ISO 8601 is accepted wherever the schema has refused text for not being one. */
function withDates(given: unknown, { issues }: z.core.$ZodError): unknown {
  const revive = (value: unknown, [key, ...rest]: PropertyKey[]): unknown => {
    if (key === undefined)
      return z.iso.datetime({ offset: true }).safeParse(value).success ? new Date(String(value)) : value
    if (Array.isArray(value)) return value.with(Number(key), revive(value[Number(key)], rest))
    return isObject(value) && key in value ? { ...value, [key]: revive(value[String(key)], rest) } : value
  }
  return issues
    .filter((issue) => issue.code === 'invalid_type' && issue.expected === 'date')
    .reduce((value, { path }) => revive(value, path), given)
}

async function exportsOf(file: string, cacheKey: string | undefined): Promise<unknown> {
  if (!fs.existsSync(file) || !fs.statSync(file).isFile()) {
    throw new Refusal(
      'bad_flow',
      `${file}: there is no such flow. Name a .ts or .js file, or set the envelope's "flow".`,
    )
  }
  try {
    return await importFlow(file, cacheKey)
  } catch (error) {
    throw new Refusal('bad_flow', `${file} could not be loaded: ${messageOf(error)}`, { cause: error })
  }
}

function isFunction(value: unknown): value is (input: unknown) => unknown {
  return typeof value === 'function'
}
