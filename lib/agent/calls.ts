import { z } from 'zod'
import { messageOf, StepbookError } from '../errors.js'
import { branchesOf, mergedObject } from '../formats/json-schema.js'
import { clip, listOf } from '../formats/phrases.js'
import { maskData } from '../formats/secrets.js'
import { describeIssues } from '../formats/typed.js'
import { wireName, type ToolCall } from '../providers/index.js'
import { currentStep, runStep, type StepOptions } from '../run/index.js'
import { askStep } from '../steps/index.js'
import { callsIn } from './conversation.js'
import type { RecordedReply } from './model-step.js'
import type { ToolOutcome } from './results.js'
import { toolNamed, type ReadyTool, type Tool } from './tool.js'
import { isRefusedBatch, ToolAdmission } from './tool-admission.js'

const DEFAULT_TIMEOUT_SECONDS = 600

/** A call that can run, with its checked input; or the reason that the model is given why it cannot. */
type Checked = { call: ToolCall; name: string } & (Runnable | { fault: StepbookError })

interface Runnable {
  tool: Tool
  input: never
  needsApproval: boolean
}

/** Runs the calls of a reply, each as a step, and gives exactly one outcome for each, in their order. */
export async function runCalls(reply: RecordedReply, tools: readonly ReadyTool[]): Promise<ToolOutcome[]> {
  const calls = callsIn(reply.parts)
  const isCutOff = reply.stop === 'length'
  const checked = await Promise.all(calls.map((call) => check(call, tools, isCutOff)))
  const agent = currentStep()
  // A name that the output cap cut short is not held against the model, and nor are those that a person has excused.
  const excused = agent.run.history.get(reply.step)?.unnamedRefused ? calls : isCutOff ? calls.slice(-1) : []
  const admission = new ToolAdmission(agent, calls, excused)
  try {
    // All questions are put at once, so that a person can answer them in one go.
    const approvals = new Map(checked.map((each) => [each, approvalFor(each, admission)]))
    const outcomes: ToolOutcome[] = []
    for (const group of groupsOf(checked)) {
      const run = async (each: Checked): Promise<ToolOutcome> =>
        runCall((await approvals.get(each)) === false ? denied(each) : each, admission)
      outcomes.push(...(await Promise.all(group.map(run))))
    }
    return outcomes
  } finally {
    admission.close()
  }
}

async function check(call: ToolCall, tools: readonly ReadyTool[], isCutOff: boolean): Promise<Checked> {
  const found = toolNamed(call.name, tools)
  const name = found?.spec.name ?? clip(call.name, 128)
  const faulty = (code: string, message: string): Checked => ({ call, name, fault: new StepbookError(code, message) })

  if (isCutOff) {
    return faulty('cut_off', 'your reply was cut off by the output limit, so none of its calls ran. Send shorter ones.')
  }
  if (!found) {
    const offered = tools.map(({ spec }) => wireName(spec.name)).join(', ') || 'none'
    return faulty('unknown_tool', `${name} is not one of your tools, which are: ${offered}.`)
  }
  if (call.malformed !== undefined)
    return faulty('bad_arguments', `the arguments are not valid JSON. ${usageOf(found)}`)
  try {
    const parsed = await z.safeParseAsync(found.validator, structuredClone(call.input), { error: whenMissing })
    if (!parsed.success)
      return faulty('bad_arguments', `the arguments are invalid:\n${describeIssues(parsed.error)}\n${usageOf(found)}`)
    const { fakeToolResult: fake } = currentStep().run
    const tool = fake ? { ...found.tool, run: () => fake(name), approve: false, once: false } : found.tool
    const input = parsed.data as never
    const needsApproval = typeof tool.approve === 'function' ? await tool.approve(input) : tool.approve
    return { call, name, tool, input, needsApproval: Boolean(needsApproval) }
  } catch (error) {
    return faulty('bad_arguments', `the arguments could not be checked: ${messageOf(error)}`)
  }
}

function whenMissing({ input }: { input: unknown }): string | undefined {
  return input === undefined ? 'it is missing, and is required' : undefined
}

/** A small model has lost sight of the schema by the time that its call fails, so the error repeats the gist. */
function usageOf({ spec }: ReadyTool): string {
  const { properties, required } = mergedObject(spec.schema, spec.schema)
  const described = Object.entries(properties).map(([key, schema]) => {
    const types = new Set(branchesOf(schema, spec.schema).flatMap(({ type = 'any' }) => type))
    return `${key} (${[...types].join(' or ')}${required.includes(key) ? '' : ', optional'})`
  })
  return described.length > 0 ? `Call it again. Its arguments are: ${listOf(described, 20)}.` : 'Call it again.'
}

/** Neighbours that only read share a group, and run together. Any other call runs alone, in its turn. */
function groupsOf(calls: readonly Checked[]): Checked[][] {
  const isReadOnly = (each: Checked | undefined): boolean => Boolean(each && 'tool' in each && each.tool.readOnly)
  const groups: Checked[][] = []
  for (const each of calls) {
    const last = groups.at(-1)
    if (last && isReadOnly(last[0]) && isReadOnly(each)) last.push(each)
    else groups.push([each])
  }
  return groups
}

function approvalFor(checked: Checked, admission: ToolAdmission): Promise<boolean> | undefined {
  if (!('tool' in checked) || !checked.needsApproval) return undefined
  const question = `Allow ${checked.name} with ${JSON.stringify(checked.call.input)}?`
  const approval = askStep('approve', question, { schema: z.boolean() }, (step) => void admission.open(step.id))
  // If the calls are refused together, the first refusal ends the agent and speaks for the others.
  approval.catch(() => undefined)
  return approval
}

function denied({ call, name }: Checked): Checked {
  return { call, name, fault: new StepbookError('denied', 'the user denied this call, so it did not run.') }
}

async function runCall(checked: Checked, admission: ToolAdmission): Promise<ToolOutcome> {
  const { call, name } = checked
  let id = name
  try {
    const output = await runStep({
      ...('tool' in checked && optionsOf(checked)),
      name,
      kind: 'tool',
      input: call.malformed ?? call.input,
      onId: (given) => (id = given),
      admit: (step) => admission.admit(call, step),
      async body(_input, context) {
        if ('fault' in checked) throw checked.fault
        return maskData(await checked.tool.run(checked.input, context))
      },
    })
    return { step: id, output }
  } catch (error) {
    if (isRefusedBatch(error, currentStep().id)) throw error
    return { step: id, error }
  } finally {
    admission.finish(call)
  }
}

function optionsOf({ tool: { timeoutSeconds = DEFAULT_TIMEOUT_SECONDS, once }, input }: Runnable): StepOptions {
  if (typeof once !== 'object') return { timeoutSeconds, once }
  return { timeoutSeconds, once: { recover: async (_input, context) => maskData(await once.recover(input, context)) } }
}
