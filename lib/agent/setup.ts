// What `agent` and `generate` both make of their options before any step runs.
import type { z } from 'zod'
import { StepbookError } from '../errors.js'
import { listOf } from '../formats/phrases.js'
import type { JsonSchema, ToolChoice } from '../providers/index.js'
import { currentStep } from '../run/index.js'
import { fromAiSdkTool } from './ai-sdk-tool.js'
import type { CallOptions, Tools } from './options.js'
import { compileSchema } from './schemas.js'
import { prepareTool, type PreparedTool, type Tool } from './tool.js'

interface Setup {
  tools: PreparedTool[]
  output?: { json: JsonSchema; validator: z.core.$ZodType }
  /** A hash of the tools and the output schema, if there are any. It is the same under any envelope and model. */
  digest?: string
}

/** Compiles the tools and the output schema. Throws `bad_option` if one is unusable. */
export function setUp(options: CallOptions, title: string): Setup {
  const output = options.output && compileSchema(options.output, `the output of ${title}`)
  const tools = prepareTools(options.tools ?? [])
  assertChoosable(
    options.toolChoice,
    tools.map(({ spec }) => spec.name),
    title,
  )
  if (tools.length === 0 && !output) return { tools }
  const described = { tools: tools.map(({ identity }) => identity), outputSchema: output?.json }
  return { tools, output, digest: currentStep().run.fingerprint(described).slice(0, 16) }
}

/** Compiles a list of tools, or an object of them by name, as the AI SDK keeps its own. */
export function prepareTools(tools: Tools): PreparedTool[] {
  if (Array.isArray(tools)) return (tools as Tool[]).map(prepareTool)
  return Object.entries(tools).map(([name, each]) => prepareTool('run' in each ? each : fromAiSdkTool(name, each)))
}

/** The choice to send. One that names a tool which the envelope withholds would be rejected. */
export function choiceAmong(offered: readonly PreparedTool[], choice: ToolChoice | undefined): ToolChoice | undefined {
  const isPossible = offered.some(({ spec }) => typeof choice !== 'object' || spec.name === choice.tool)
  return isPossible ? choice : undefined
}

function assertChoosable(choice: ToolChoice | undefined, names: string[], title: string): void {
  const isImpossible =
    typeof choice === 'object' ? !names.includes(choice.tool) : choice === 'required' && names.length === 0
  if (!isImpossible) return
  const message = `${title}: its toolChoice is ${JSON.stringify(choice)}, but its tools are: ${listOf(names) || 'none'}.`
  throw new StepbookError('bad_option', message)
}
