import { StepbookError } from '../errors.js'
import type { Details, PastStep, RunView, StepHandle } from '../run/index.js'
import { Conversation, type AgentReply, type TurnInput } from './conversation.js'
import { recordedOutcome } from './results.js'

/** A model step that an agent added to its thread, with the token estimate for its system prompt and tools. */
export type ThreadStep = { id: string; preamble?: number }

/** An agent's working copy of a thread, and the model steps that it added. */
export interface ThreadWork {
  agent: StepHandle
  conversation: Conversation
  steps: ThreadStep[]
}

interface Thread {
  conversation: Conversation
  /** Agents from earlier processes whose turns are not loaded into the conversation yet, latest first. */
  unloaded: PastStep[]
  /** The agent that has the thread open. */
  owner?: StepHandle
}

/** Conversations shared by the agents of one run. A thread holds the turns of agents whose results are recorded. */
export class Threads {
  private readonly threads = new Map<string, Thread>()

  constructor(private readonly run: RunView) {
    const agents = [...run.history.root.descendants()].filter(({ result }) => typeof result?.thread === 'string')
    for (const agent of succeeded(agents).reverse()) this.getOrCreate(String(agent.result?.thread)).unloaded.push(agent)
  }

  /** Returns a copy of the thread for this agent to continue. */
  open(name: string, agent: StepHandle): Conversation {
    const thread = this.getOrCreate(name)
    const { owner, unloaded, conversation } = thread
    if (owner && !owner.isOver && !owner.past?.result) {
      const message = `thread "${name}" is in use by ${owner.id}, so ${agent.id} cannot join it. Await one agent before the next.`
      throw new StepbookError('thread_busy', message)
    }
    thread.owner = agent

    // A finished agent runs again only in a test's replay, where it must not see its own turns or later ones.
    const before = agent.past?.result?.seq ?? Infinity
    for (let next; (next = unloaded.at(-1)) && seqOf(next) < before; unloaded.pop()) this.loadTurns(next, conversation)
    return conversation.copy()
  }

  /**
   * Commits an agent's turns when its result is recorded, and returns the record fields from which a resume rebuilds
   * them. Commits nothing if a person supplied the result, or if the agent was cancelled and another has opened the
   * thread since.
   */
  commit(name: string, work: ThreadWork | undefined): Details {
    const thread = this.getOrCreate(name)
    if (!work || thread.owner !== work.agent) return { thread_steps: [] }
    thread.conversation = work.conversation
    thread.owner = undefined
    return { thread_steps: work.steps }
  }

  private getOrCreate(name: string): Thread {
    const thread = this.threads.get(name) ?? { conversation: new Conversation(), unloaded: [] }
    this.threads.set(name, thread)
    return thread
  }

  /** Finished agents do not run again, so after a resume their turns are read from their children's records. */
  private loadTurns(agent: PastStep, conversation: Conversation): void {
    const { history, values } = this.run
    for (const { id, preamble } of threadStepsOf(agent)) {
      const step = history.get(id)
      if (!step?.result) continue
      const { prompt, results } = values.recorded(step.input) as TurnInput
      if (prompt !== undefined) conversation.addPrompt(prompt)
      if (results) conversation.addResults(results.map((each) => recordedOutcome(this.run, each)))
      conversation.addModelOutput(values.recorded(step.result.output) as AgentReply, preamble)
    }
  }
}

/** For a record that predates `thread_steps`, falls back to all of the agent's successful model steps. */
function threadStepsOf({ result, children }: PastStep): ThreadStep[] {
  if (Array.isArray(result?.thread_steps)) return result.thread_steps as ThreadStep[]
  return succeeded(children.filter(({ kind }) => kind === 'model')).map(({ id }) => ({ id }))
}

/** The steps that succeeded, in order of completion. */
function succeeded(steps: PastStep[]): PastStep[] {
  return steps.filter((step) => step.result && !step.failed).sort((a, b) => seqOf(a) - seqOf(b))
}

function seqOf(step: PastStep): number {
  return step.result?.seq ?? 0
}
