import { z } from 'zod'
import { messageOf, StepbookError } from '../errors.js'
import type { Approval } from '../formats/approval.js'
import { branchesOf, mergedObject } from '../formats/json-schema.js'
import { clip, listOf } from '../formats/phrases.js'
import { maskData } from '../formats/secrets.js'
import { describeIssues } from '../formats/typed.js'
import { wireName, type ToolCall } from '../providers/index.js'
import { currentStep, runStep, type StepOptions } from '../run/index.js'
import { askApproval, recordedApproval } from '../steps/index.js'
import type { ToolOutcome } from './results.js'
import { findTool, type PreparedTool, type Tool } from './tool.js'
import { isRefusedBatch, ToolAdmission } from './tool-admission.js'

const DEFAULT_TIMEOUT_SECONDS = 600

/** A runnable call with its validated input, or the error that tells the model why the call cannot run. */
type CheckedCall = { call: ToolCall; name: string } & (RunnableCall | { fault: StepbookError })

interface RunnableCall {
  tool: Tool
  input: never
  needsApproval: boolean
}

/** Runs each tool call of a reply as a step, and returns exactly one outcome per call, in call order. */
export async function runCalls(
  calls: readonly ToolCall[],
  tools: readonly PreparedTool[],
  { isCutOff, isExcused }: { isCutOff: boolean; isExcused: boolean },
): Promise<ToolOutcome[]> {
  const checked = await Promise.all(calls.map((call) => check(call, tools, isCutOff)))
  // An unlisted tool name is not a breach if the output cap truncated it, or if a person has excused the reply.
  const excused = isExcused ? calls : isCutOff ? calls.slice(-1) : []
  const admission = new ToolAdmission(currentStep(), calls, excused)
  try {
    // All approvals are requested up front, so that a person can answer them together.
    const approvals = new Map(checked.map((each) => [each, approvalFor(each, admission)]))
    const outcomes: ToolOutcome[] = []
    for (const group of concurrentGroups(checked)) {
      const run = async (each: CheckedCall): Promise<ToolOutcome> =>
        runCall(afterApproval(each, await approvals.get(each)), admission)
      outcomes.push(...(await Promise.all(group.map(run))))
    }
    return outcomes
  } finally {
    admission.close()
  }
}

async function check(call: ToolCall, tools: readonly PreparedTool[], isCutOff: boolean): Promise<CheckedCall> {
  const found = findTool(call.name, tools)
  const name = found?.spec.name ?? clip(call.name, 128)
  const invalid = (code: string, message: string): CheckedCall => ({
    call,
    name,
    fault: new StepbookError(code, message),
  })

  if (isCutOff) {
    return invalid(
      'cut_off',
      'your reply was cut off by the output limit, so none of its calls ran. Send shorter ones.',
    )
  }
  if (!found) {
    const offered = tools.map(({ spec }) => wireName(spec.name)).join(', ') || 'none'
    return invalid('unknown_tool', `${name} is not one of your tools, which are: ${offered}.`)
  }
  if (call.malformed !== undefined)
    return invalid('bad_arguments', `the arguments are not valid JSON. ${usageOf(found)}`)
  try {
    const parsed = await z.safeParseAsync(found.validator, structuredClone(call.input), { error: missingValueMessage })
    if (!parsed.success)
      return invalid('bad_arguments', `the arguments are invalid:\n${describeIssues(parsed.error)}\n${usageOf(found)}`)
    const { fakeToolResult: fake } = currentStep().run
    const tool = fake ? { ...found.tool, run: () => fake(name), approve: false, once: false } : found.tool
    const input = parsed.data as never
    const needsApproval = typeof tool.approve === 'function' ? await tool.approve(input) : tool.approve
    return { call, name, tool, input, needsApproval: Boolean(needsApproval) }
  } catch (error) {
    return invalid('bad_arguments', `the arguments could not be checked: ${messageOf(error)}`)
  }
}

function missingValueMessage({ input }: { input: unknown }): string | undefined {
  return input === undefined ? 'it is missing, and is required' : undefined
}

/** A small model has lost track of the schema by the time its call fails, so the error summarizes it. */
function usageOf({ spec }: PreparedTool): string {
  const { properties, required } = mergedObject(spec.schema, spec.schema)
  const described = Object.entries(properties).map(([key, schema]) => {
    const types = new Set(branchesOf(schema, spec.schema).flatMap(({ type = 'any' }) => type))
    return `${key} (${[...types].join(' or ')}${required.includes(key) ? '' : ', optional'})`
  })
  return described.length > 0 ? `Call it again. Its arguments are: ${listOf(described, 20)}.` : 'Call it again.'
}

/** Groups consecutive read-only calls, which run concurrently. Every other call runs alone, in order. */
function concurrentGroups(calls: readonly CheckedCall[]): CheckedCall[][] {
  const isReadOnly = (each: CheckedCall | undefined): boolean => Boolean(each && 'tool' in each && each.tool.readOnly)
  const groups: CheckedCall[][] = []
  for (const each of calls) {
    const last = groups.at(-1)
    if (last && isReadOnly(last[0]) && isReadOnly(each)) last.push(each)
    else groups.push([each])
  }
  return groups
}

function approvalFor(checked: CheckedCall, admission: ToolAdmission): Promise<Approval> | undefined {
  if (!(hadApproval(checked) ?? ('tool' in checked && checked.needsApproval))) return undefined
  const approval = askApproval(checked.name, checked.call.input, (step) => void admission.open(step.id))
  // If the whole batch is refused, the first rejection ends the agent and the others need no handler.
  approval.catch(() => undefined)
  return approval
}

/**
 * After a deploy, whether the journal shows that this call was put to a person, or that it began without that. The tool's
 * new `approve` holds only for calls of which it shows neither.
 */
function hadApproval({ name, call }: CheckedCall): boolean | undefined {
  const parent = currentStep()
  if (!parent.past || !parent.run.keepsChangedSteps) return undefined
  const approval = recordedApproval(parent, name, call.input)
  const ran = parent.recordFor(name, call.malformed ?? call.input)
  // An approval that came after the call is that of a later call like it.
  return approval && approval.calledAt < (ran?.calledAt ?? Infinity) ? true : ran && false
}

function afterApproval(checked: CheckedCall, approval: Approval = true): CheckedCall {
  if (approval === true) return checked
  const reason = approval !== false && approval.reason ? ` Their reason: ${approval.reason}` : ''
  const { call, name } = checked
  return { call, name, fault: new StepbookError('denied', `the user denied this call, so it did not run.${reason}`) }
}

async function runCall(checked: CheckedCall, admission: ToolAdmission): Promise<ToolOutcome> {
  const { call, name } = checked
  let id = name
  try {
    const output = await runStep({
      ...('tool' in checked && optionsOf(checked)),
      name,
      kind: 'tool',
      input: call.malformed ?? call.input,
      onId: (stepId) => (id = stepId),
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

function optionsOf({ tool: { timeoutSeconds = DEFAULT_TIMEOUT_SECONDS, once }, input }: RunnableCall): StepOptions {
  if (typeof once !== 'object') return { timeoutSeconds, once }
  return { timeoutSeconds, once: { recover: async (_input, context) => maskData(await once.recover(input, context)) } }
}
