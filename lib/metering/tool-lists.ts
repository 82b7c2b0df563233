// The envelope's `allowed_tools` and `forbidden_tools`, as model calls meet them.
import { Breach, toolObjection, type Envelope, type ToolObjection } from '../envelope.js'
import { clip } from '../formats/phrases.js'
import { wireName } from '../providers/index.js'
import type { StepHandle } from '../run/index.js'

/** The name of the built-in tool that reads the rest of a truncated result. */
export const READ_RESULT = 'result.read'
/** What the envelope calls a provider's own web search. */
export const WEB_SEARCH = 'web_search'

/** Why the envelope disallows this tool, if it does. `result.read` need not be listed, but can be forbidden. */
export function objectionTo(name: string, envelope: Envelope): ToolObjection | undefined {
  return toolObjection({ ...envelope, allowed_tools: [...envelope.allowed_tools, READ_RESULT] }, name, wireName)
}

/** Formats an objection for an error or warning message. */
export function describeObjection({ rule, tool }: ToolObjection): string {
  const why = rule === 'unnamed' ? 'allowed_tools does not name' : 'forbidden_tools rules out'
  return `${clip(`${rule} tool: ${tool}`, 200)}, which ${why}`
}

/** The breach that a call to such a tool is. */
export function breachFor(objection: ToolObjection, step: string): Breach {
  return new Breach(`${describeObjection(objection)}, at step ${step}`, step)
}

/** Whether the envelope lets a model be offered this tool. Warns if it does not. */
export function isOffered(name: string, step: StepHandle): boolean {
  const objection = objectionTo(name, step.run.settings.envelope)
  if (objection) step.warnOnce('tool_withheld', `The model is not offered the ${describeObjection(objection)}.`, name)
  return !objection
}
