// Repairs unambiguous mistakes in tool calls. This happens before the reply is journaled, so a replay never depends on
// what this version would repair.
import { isDeepStrictEqual } from 'node:util'
import { z } from 'zod'
import type { Envelope } from '../envelope.js'
import { isObject, jsonIn } from '../formats/json.js'
import { branchesOf, mergedObject } from '../formats/json-schema.js'
import { clip } from '../formats/phrases.js'
import { objectionTo } from '../metering/index.js'
import type { JsonSchema, Part, ToolCall } from '../providers/index.js'
import type { StepHandle } from '../run/index.js'
import { findTool, type PreparedTool } from './tool.js'

/** Chat-format markup that servers fail to strip from a tool name: `functions.save:0`, `save<|channel|>…`. */
const NAME_MARKUP = /^\s*(?:(?:to=)?(?:functions|default_api)[.:])?(?<name>.*?)(?::\d+)?\s*(?:<\|.*)?$/s

/** Returns a reply's parts with tool names and arguments repaired. Each repair emits a warning. */
export async function repairCalls(parts: Part[], tools: readonly PreparedTool[], step: StepHandle): Promise<Part[]> {
  const repair = async (call: ToolCall): Promise<ToolCall> => {
    const name = repairedName(call.name, tools, step.run.settings.envelope)
    if (name !== call.name) {
      const message = `The model called "${clip(call.name, 128)}", which was read as ${name}.`
      step.warnOnce('tool_name_repaired', message, call.name)
    }
    const tool = findTool(name, tools)
    const input = tool && call.malformed === undefined ? await repairedInput(call.input, tool) : call.input
    if (input !== call.input) {
      const message = `The model gave ${name} arguments of the wrong type, which were converted: ${clip(JSON.stringify(call.input), 200)}`
      step.warnOnce('arguments_repaired', message, name)
    }
    return { ...call, name, input }
  }
  const repaired: Part[] = []
  for (const part of parts) repaired.push(part.type === 'call' ? await repair(part) : part)
  return repaired
}

/** Repairs only a name that the envelope does not list, and only into one that is offered or forbidden. */
function repairedName(given: string, tools: readonly PreparedTool[], envelope: Envelope): string {
  const bare = NAME_MARKUP.exec(given)?.groups?.name ?? given
  if (bare === given || objectionTo(given, envelope)?.rule !== 'unnamed') return given
  return findTool(bare, tools)?.spec.name ?? (objectionTo(bare, envelope)?.rule === 'forbidden' ? bare : given)
}

/** Arguments that already validate are left unchanged, since the tool's schema may do its own conversions. */
async function repairedInput(given: unknown, { spec, validator }: PreparedTool): Promise<unknown> {
  const converted = convert(given, spec.schema, spec.schema)
  if (isDeepStrictEqual(converted, given)) return given
  const parsed = await z.safeParseAsync(validator, structuredClone(given)).catch(() => undefined)
  return parsed?.success ? given : converted
}

/** Parses a string as JSON where the schema allows no string, and drops a null from an optional, non-nullable field. */
function convert(given: unknown, schema: unknown, root: JsonSchema): unknown {
  const branches = branchesOf(schema, root)
  const parsed = typeof given === 'string' && !allows(branches, given) ? jsonIn(given) : undefined
  const value = isExact(parsed) && allows(branches, parsed) ? parsed : given

  if (Array.isArray(value)) {
    const lists = branches.filter((branch) => allows([branch], value))
    return value.map((item, index) => convert(item, { anyOf: lists.map((list) => itemOf(list, index)) }, root))
  }
  if (!isObject(value)) return value
  const { properties, required } = mergedObject(schema, root)
  const others = { anyOf: branches.map(({ additionalProperties }) => additionalProperties) }
  const entries = Object.entries(value).flatMap(([key, inner]): [string, unknown][] => {
    if (!Object.hasOwn(properties, key)) return [[key, convert(inner, others, root)]]
    const isAbsent = inner === null && !required.includes(key) && !allows(branchesOf(properties[key], root), null)
    return isAbsent ? [] : [[key, convert(inner, properties[key], root)]]
  })
  return Object.fromEntries(entries)
}

function itemOf({ prefixItems, items }: JsonSchema, index: number): unknown {
  return (Array.isArray(prefixItems) ? prefixItems[index] : undefined) ?? items
}

/** Whether any of these schemas accepts a value of this type. */
function allows(branches: JsonSchema[], value: unknown): boolean {
  return branches.some((branch) => {
    const listed = 'const' in branch ? [branch.const] : Array.isArray(branch.enum) ? branch.enum : undefined
    const types: unknown[] | undefined = branch.type === undefined ? listed?.map(typeOf) : [branch.type].flat()
    return !types || types.includes(typeOf(value)) || (types.includes('integer') && Number.isInteger(value))
  })
}

function typeOf(value: unknown): string {
  return value === null ? 'null' : Array.isArray(value) ? 'array' : typeof value
}

/** A long id would lose its last digits as a number. */
function isExact(parsed: unknown): boolean {
  return typeof parsed === 'number' ? Math.abs(parsed) <= Number.MAX_SAFE_INTEGER : parsed !== undefined
}
