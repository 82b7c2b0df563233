import { NO_SPEND, type Reservation } from '../envelope.js'
import { isObject } from '../formats/json.js'
import { breachFor, objectionTo } from '../metering/index.js'
import type { ToolCall } from '../providers/index.js'
import { rulesOf, type StepHandle } from '../run/index.js'

/** Whether this error means that a batch of this agent's tool calls exceeded `limits`. It ends the agent. */
export function isRefusedBatch(error: unknown, agent: string): boolean {
  return isObject(error) && error.callsOf === agent
}

/**
 * Admits the tool calls of one reply as a batch: none runs unless all are allowed and all fit the budget. The check
 * happens when the first call is about to run, so a resume replays finished calls and reserves only for the rest.
 */
export class ToolAdmission {
  private readonly unfinished: Set<ToolCall>
  private reservations?: Reservation[]

  constructor(
    private readonly agent: StepHandle,
    calls: readonly ToolCall[],
    /** Calls that get an error result, instead of causing a breach, if the envelope does not list their tool. */
    private readonly excused: readonly ToolCall[],
  ) {
    this.unfinished = new Set(calls)
  }

  open(stepId: string): void {
    if (this.reservations) return
    const { run, inherited, signal } = this.agent
    for (const call of this.unfinished) {
      const objection = objectionTo(call.name, run.settings.envelope)
      if (!objection || (objection.rule === 'unnamed' && this.excused.includes(call))) continue
      throw breachFor(objection, stepId)
    }
    const overLimit = inherited.budget.errorIfOverCommitted({ tool_calls: this.unfinished.size }, stepId)
    if (overLimit) throw Object.assign(overLimit, { callsOf: this.agent.id })

    this.reservations = [...this.unfinished].map(() => inherited.budget.reserve({ tool_calls: 1 }))
    signal.addEventListener('abort', this.close)
  }

  /** Returns the reservation for one call. A tool that resumes after a wait was already charged. */
  admit(call: ToolCall, step: StepHandle): Reservation | undefined {
    const inner = [...(step.past?.descendants(({ result }) => !result) ?? [])]
    if (inner.some(({ kind, result, optional }) => rulesOf({ kind }).onlyWaits && !result && !optional))
      return this.finish(call)
    this.open(step.id)
    return this.reservations?.pop()
  }

  finish(call: ToolCall): undefined {
    this.unfinished.delete(call)
  }

  /** Releases the reservations of calls that never started. */
  readonly close = (): void => {
    for (const reservation of this.reservations?.splice(0) ?? []) reservation.settle(NO_SPEND)
    this.agent.signal.removeEventListener('abort', this.close)
  }
}
