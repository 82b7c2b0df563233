import { StepbookError } from '../errors.js'
import type { PastStep } from '../run/past-step.js'
import type { Run } from '../run/run.js'
import type { Scope } from '../run/scope.js'
import { Conversation, type Exchange, type News } from './conversation.js'
import type { ToolOutcome } from './results.js'

/** The conversations that agents of one run share. A thread holds the turns of those that succeeded. */
export class Threads {
  private readonly conversations = new Map<string, Conversation>()
  private readonly users = new Map<string, Scope>()

  constructor(private readonly run: Run) {}

  /** A copy of the thread for this agent to go on with. */
  open(thread: string, agent: Scope): Conversation {
    const other = this.users.get(thread)
    if (other && other.state !== 'closed' && !other.cancelled) {
      const message = `thread "${thread}" is in use by ${other.id}, so ${agent.id} cannot join it. Await one agent before the next.`
      throw new StepbookError('thread_busy', message)
    }
    this.users.set(thread, agent)
    return this.conversations.get(thread)?.copy() ?? this.recorded(thread, agent.past?.result?.seq ?? Infinity)
  }

  save(thread: string, conversation: Conversation): void {
    this.conversations.set(thread, conversation)
  }

  /** Finished agents do not run again, so after a resume their turns are read from their children's records. */
  private recorded(thread: string, before: number): Conversation {
    const { history, values } = this.run
    const conversation = new Conversation()
    const agents = succeeded(history.root.descendants()).filter(
      ({ result }) => result?.thread === thread && result.seq < before,
    )
    for (const step of agents.flatMap(({ children }) => succeeded(children))) {
      if (step.kind !== 'model') continue
      const { prompt, results } = values.recorded(step.input) as News
      if (prompt) conversation.addPrompt(prompt)
      if (results) conversation.addResults(results.map((id) => this.outcomeOf(id)))
      conversation.addExchange(values.recorded(step.result?.output ?? null) as Exchange)
    }
    return conversation
  }

  private outcomeOf(step: string): ToolOutcome {
    const { history, values } = this.run
    const { output = null, error } = history.get(step)?.result ?? {}
    return error === undefined ? { step, output: values.recorded(output) } : { step, error: values.recorded(error) }
  }
}

/** Those that succeeded, in the order that they did. */
function succeeded(steps: Iterable<PastStep>): PastStep[] {
  return [...steps]
    .filter((step) => step.result && !step.failed)
    .sort((a, b) => (a.result?.seq ?? 0) - (b.result?.seq ?? 0))
}
