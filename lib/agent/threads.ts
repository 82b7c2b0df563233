import { StepbookError } from '../errors.js'
import type { Details, PastStep, RunView, StepHandle } from '../run/index.js'
import { Conversation, type Exchange, type TurnInput } from './conversation.js'
import type { ToolOutcome } from './results.js'

/** A model step that an agent added to its thread, with the estimate for the system prompt and tools that it was sent. */
export type ThreadStep = { id: string; preamble?: number }

/** What an agent has made of its copy of a thread. */
export interface ThreadWork {
  agent: StepHandle
  conversation: Conversation
  steps: ThreadStep[]
}

interface Thread {
  conversation: Conversation
  /** Agents of earlier processes whose turns are not in the conversation yet, latest first. */
  unread: PastStep[]
  /** The agent that is adding to it. */
  user?: StepHandle
}

/** The conversations that agents of one run share. A thread holds the turns of those whose results were recorded. */
export class Threads {
  private readonly threads = new Map<string, Thread>()

  constructor(private readonly run: RunView) {
    const agents = [...run.history.root.descendants()].filter(({ result }) => typeof result?.thread === 'string')
    for (const agent of succeeded(agents).reverse()) this.named(String(agent.result?.thread)).unread.push(agent)
  }

  /** A copy of the thread for this agent to go on with. */
  open(name: string, agent: StepHandle): Conversation {
    const thread = this.named(name)
    const { user, unread, conversation } = thread
    if (user && !user.isOver && !user.past?.result) {
      const message = `thread "${name}" is in use by ${user.id}, so ${agent.id} cannot join it. Await one agent before the next.`
      throw new StepbookError('thread_busy', message)
    }
    thread.user = agent

    // A finished agent runs again only in a test's replay, where it must not see its own turns or later ones.
    const before = agent.past?.result?.seq ?? Infinity
    for (let next; (next = unread.at(-1)) && seqOf(next) < before; unread.pop()) this.read(next, conversation)
    return conversation.copy()
  }

  /**
   * Adds an agent's turns as its result is recorded, and returns the fields from which a resume reads the same. An agent
   * adds none if a person gave its result, or if it was cancelled and another has opened the thread since.
   */
  commit(name: string, work: ThreadWork | undefined): Details {
    const thread = this.named(name)
    if (!work || thread.user !== work.agent) return { thread_steps: [] }
    thread.conversation = work.conversation
    thread.user = undefined
    return { thread_steps: work.steps }
  }

  private named(name: string): Thread {
    const thread = this.threads.get(name) ?? { conversation: new Conversation(), unread: [] }
    this.threads.set(name, thread)
    return thread
  }

  /** Finished agents do not run again, so after a resume their turns are read from their children's records. */
  private read(agent: PastStep, conversation: Conversation): void {
    const { history, values } = this.run
    for (const { id, preamble } of threadStepsOf(agent)) {
      const step = history.get(id)
      if (!step?.result) continue
      const { prompt, results } = values.recorded(step.input) as TurnInput
      if (prompt !== undefined) conversation.addPrompt(prompt)
      if (results) conversation.addResults(results.map((each) => this.outcomeOf(each)))
      conversation.addExchange(values.recorded(step.result.output) as Exchange, preamble)
    }
  }

  private outcomeOf(step: string): ToolOutcome {
    const { history, values } = this.run
    const { output = null, error } = history.get(step)?.result ?? {}
    return error === undefined ? { step, output: values.recorded(output) } : { step, error: values.recorded(error) }
  }
}

/** A record from before `thread_steps` stands for all of the agent's model steps that succeeded. */
function threadStepsOf({ result, children }: PastStep): ThreadStep[] {
  if (Array.isArray(result?.thread_steps)) return result.thread_steps as ThreadStep[]
  return succeeded(children.filter(({ kind }) => kind === 'model')).map(({ id }) => ({ id }))
}

/** Those that succeeded, in the order that they did. */
function succeeded(steps: PastStep[]): PastStep[] {
  return steps.filter((step) => step.result && !step.failed).sort((a, b) => seqOf(a) - seqOf(b))
}

function seqOf(step: PastStep): number {
  return step.result?.seq ?? 0
}
