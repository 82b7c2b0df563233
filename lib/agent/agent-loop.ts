import { codeOf, StepbookError } from '../errors.js'
import { digestOf } from '../formats/digest.js'
import { callsIn, isOffered, objectionTo, textOf } from '../metering/index.js'
import { estimateMessages, estimatePreamble, type JsonSchema } from '../providers/index.js'
import type { StepHandle } from '../run/index.js'
import { runCalls } from './calls.js'
import { summarize } from './compact.js'
import type { AgentFields, Conversation, RecordedReply } from './conversation.js'
import { userMessage } from './messages.js'
import { contextTokensOf, modelStep, type Planner } from './model-step.js'
import { NON_ANSWERS, nonAnswerOf, type NonAnswer } from './non-answers.js'
import type { AgentOptions } from './options.js'
import { readResultTool, render } from './results.js'
import { choiceAmong } from './setup.js'
import type { ThreadStep } from './threads.js'
import { prepareTool, type PreparedTool } from './tool.js'

const DEFAULT_MAX_ROUNDS = 20
/** The share of the context window at which a conversation is compacted. */
const COMPACT_AT = 0.9
/** A conversation this short cannot fill any real context window, so the server is not asked for its size. */
const SHORT_TOKENS = 1200

/** An agent's configuration, apart from its prompt. */
interface AgentSetup {
  options: AgentOptions
  tools: PreparedTool[]
  outputSchema?: JsonSchema
  /** The journaled form: provider-neutral, and the same under any envelope. */
  summary: { system?: string; tools?: string[]; digest?: string }
}

interface OfferedTools {
  tools: PreparedTool[]
  /** Estimated tokens for everything that is sent besides the messages. */
  preamble: number
  canReadMore: boolean
}

/** Drives one agent's conversation: calls the model, runs its tool calls, and queues notices for its next round. */
export class AgentLoop {
  /** The model steps that this agent has added to the conversation, one per round. */
  readonly steps: ThreadStep[] = []
  private notices: string[] = []
  /** Why the latest reply was rejected as an answer, if it was. */
  private fault?: string
  /** Whether the next reply must be the final answer, which lets more servers enforce the output schema. */
  private mustAnswer = false
  private readonly seenCalls = new Set<string>()
  private readonly allowed: PreparedTool[]
  private cachedOffer?: OfferedTools

  constructor(
    private readonly agent: StepHandle,
    private readonly setup: AgentSetup,
    private readonly conversation: Conversation,
  ) {
    this.allowed = setup.tools.filter(({ spec }) => isOffered(spec.name, agent))
  }

  /** Rejects an answer. The model is told why in its next round. */
  reject(fault: string): void {
    this.fault = fault
    this.notices.push(`Your answer ${fault}\nReply again, with only the corrected JSON.`)
    // If an enforced schema did not help, the model may need its tools back.
    this.mustAnswer = !this.mustAnswer
  }

  /** Tells the model in its next round that its reply was not an answer. */
  askAgain(kind: NonAnswer): void {
    const { fault, advice } = NON_ANSWERS[kind]
    this.fault = fault
    this.notices.push(`Your reply ${fault} ${advice}`)
  }

  /** The model's next reply. The conversation is compacted first if it no longer fits. */
  async nextReply(): Promise<RecordedReply> {
    const { conversation, setup } = this
    for (;;) {
      this.assertRoundLeft()
      const { preamble } = this.offered
      const input = conversation.turnInput.prompt
        ? { ...setup.summary, ...conversation.turnInput }
        : conversation.turnInput
      try {
        const reply = await modelStep(
          { name: 'model', input, options: setup.options, plan: this.plan },
          (output, step) => ({ ...output, step }),
        )
        this.addReply(reply, preamble)
        this.notices = []
        return reply
      } catch (error) {
        // The overflow is a recorded failure, so a replay compacts at the same point whichever model it uses.
        if (codeOf(error) !== 'context_overflow' || !conversation.canCompact) throw error
        this.addReply(await summarize(conversation, setup.options))
      }
    }
  }

  /** Runs a reply's tool calls and adds their results to the conversation. */
  async runToolCalls(reply: RecordedReply): Promise<void> {
    this.mustAnswer = false
    const calls = callsIn(reply.parts)
    const isExcused = Boolean(this.agent.run.history.get(reply.step)?.unnamedRefused)
    const outcomes = await runCalls(calls, this.offered.tools, { isCutOff: reply.stop === 'length', isExcused })
    this.conversation.addResults(outcomes)

    const repeated = new Set<string>()
    for (const [index, { name, input, malformed }] of calls.entries()) {
      const outcome = outcomes[index]
      const key = digestOf([name, input, malformed, outcome && render(outcome)])
      if (this.seenCalls.has(key)) repeated.add(name)
      this.seenCalls.add(key)
    }
    for (const name of repeated) {
      this.notices.push(
        `You have repeated a call to ${name} with the same arguments, and got the same result. ` +
          'Do not call it so again. Give your final answer if you have it, or else try something different.',
      )
    }
  }

  private readonly plan: Planner<AgentFields> = async (step, priced, outputTokens) => {
    const { conversation, setup } = this
    const { tools, preamble } = this.offered
    const isLast = Math.min(this.maxRounds - this.steps.length, step.inherited.budget.remaining('rounds')) === 1
    const notices = [...this.notices]
    if (isLast && tools.length > 0)
      notices.push('This is your last round. Give your final answer now, and call no tools.')

    const noticeMessages = notices.map(userMessage)
    const inputTokens = conversation.estimate(priced.model.name, preamble) + estimateMessages(noticeMessages)
    const shouldLookUpWindow = conversation.canCompact && inputTokens > SHORT_TOKENS
    const window = shouldLookUpWindow ? await contextTokensOf(priced, step) : (priced.model.contextTokens ?? Infinity)
    if (inputTokens + Math.min(outputTokens, window / 4) > window * COMPACT_AT && conversation.canCompact) {
      throw new StepbookError('context_overflow', `the conversation nearly fills the context of ${window} tokens.`)
    }
    const messages = [...conversation.messages, ...noticeMessages]
    const { outputSchema, options } = setup
    const mustAnswer = (outputSchema && (this.mustAnswer || isLast)) || undefined
    // A model that must always call a tool could never answer.
    const toolChoice =
      this.steps.length === 0 || options.toolChoice === 'none' ? choiceAmong(tools, options.toolChoice) : undefined
    const request = { system: options.system, messages, tools: specsOf(tools), outputSchema, mustAnswer, toolChoice }
    return {
      request,
      offered: tools,
      inputTokens,
      finish({ parts, stop }) {
        const nonAnswer =
          stop === 'end' && callsIn(parts).length === 0 ? nonAnswerOf(textOf(parts), request) : undefined
        if (nonAnswer) step.warn(nonAnswer, `${NON_ANSWERS[nonAnswer].warning} It is asked again.`)
        return { notices: notices.length > 0 ? notices : undefined, nonAnswer }
      },
    }
  }

  /** The tools offered to the model. `result.read` is added once a result has been truncated. */
  private get offered(): OfferedTools {
    const { conversation, setup, agent } = this
    const canReadMore = conversation.fullResults.size > 0
    if (this.cachedOffer?.canReadMore === canReadMore) return this.cachedOffer

    const builtIn = canReadMore ? [prepareTool(readResultTool(conversation.fullResults))] : []
    const tools = [
      ...this.allowed,
      ...builtIn.filter(({ spec }) => !objectionTo(spec.name, agent.run.settings.envelope)),
    ]
    const preamble = estimatePreamble({
      system: setup.options.system,
      tools: specsOf(tools),
      outputSchema: setup.outputSchema,
    })
    return (this.cachedOffer = { tools, preamble, canReadMore })
  }

  private get maxRounds(): number {
    return this.setup.options.maxRounds ?? DEFAULT_MAX_ROUNDS
  }

  private addReply(reply: RecordedReply, preamble?: number): void {
    this.steps.push(preamble === undefined ? { id: reply.step } : { id: reply.step, preamble })
    this.fault = undefined
    this.conversation.addModelOutput(reply, preamble)
  }

  private assertRoundLeft(): void {
    if (this.steps.length < this.maxRounds) return
    const { id, inherited } = this.agent
    const advice = this.fault === undefined ? 'Raise its maxRounds.' : `Its last answer ${this.fault}`
    const message = `round cap: agent ${id} has not finished in its ${this.maxRounds} rounds. ${advice}`
    throw inherited.budget.errorIfOverSpent({ rounds: 1 }, id) ?? new StepbookError('limit', message)
  }
}

function specsOf(tools: readonly PreparedTool[]): PreparedTool['spec'][] {
  return tools.map(({ spec }) => spec)
}
