import { codeOf, StepbookError } from '../errors.js'
import { digestOf } from '../formats/digest.js'
import { estimateMessages, estimatePreamble, type JsonSchema } from '../providers/index.js'
import type { StepHandle } from '../run/index.js'
import { runCalls } from './calls.js'
import { summarize } from './compact.js'
import { callsIn, userSays, type Conversation } from './conversation.js'
import { contextTokensOf, modelStep, type Planner, type RecordedReply } from './model-step.js'
import { NON_ANSWERS, type NonAnswer } from './non-answers.js'
import type { AgentOptions } from './options.js'
import { readResultTool, render } from './results.js'
import type { ThreadStep } from './threads.js'
import { ready, type ReadyTool } from './tool.js'
import { describeObjection, objectionTo } from './tool-admission.js'

const DEFAULT_MAX_ROUNDS = 20
/** The share of the context window at which a conversation is compacted. */
const FULL = 0.9
/** A conversation this short fills no real window, so a server is not asked for the size of its own. */
const SHORT_TOKENS = 1200

/** What an agent is set up with, apart from its prompt. */
export interface Setup {
  options: AgentOptions
  tools: ReadyTool[]
  outputSchema?: JsonSchema
  /** How the journal shows it: in no provider's format, and the same under any envelope. */
  summary: { system?: string; tools?: string[]; digest?: string }
}

interface Offer {
  tools: ReadyTool[]
  /** The estimate for all that is sent besides the messages. */
  preamble: number
  canReadMore: boolean
}

/** One agent's side of a conversation: it asks the model, runs its calls, and tells it what it needs to know. */
export class AgentLoop {
  /** The model steps that it has added to the conversation. Each is a round. */
  readonly steps: ThreadStep[] = []
  private notices: string[] = []
  /** What was wrong with the latest reply, if it was an answer that was turned down. */
  private fault?: string
  /** Whether the next reply is to be the answer, which lets more servers enforce its schema. */
  private mustAnswer = false
  private readonly seenCalls = new Set<string>()
  private readonly allowed: ReadyTool[]
  private offer?: Offer

  constructor(
    private readonly agent: StepHandle,
    private readonly setup: Setup,
    private readonly conversation: Conversation,
  ) {
    this.allowed = setup.tools.filter(({ spec: { name } }) => {
      const objection = objectionTo(name, agent.run.settings.envelope)
      if (!objection) return true
      const message = `The model is not offered the ${describeObjection(objection)}.`
      agent.warnOnce('tool_withheld', message, name)
      return false
    })
  }

  /** Sends an answer back to the model with its next round. */
  reject(fault: string): void {
    this.fault = fault
    this.notices.push(`Your answer ${fault}\nReply again, with only the corrected JSON.`)
    // If an enforced schema did not help, the model may need its tools back.
    this.mustAnswer = !this.mustAnswer
  }

  /** Tells the model, with its next round, that its reply was no answer. */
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
        const exchange = await modelStep('model', input, setup.options, this.plan)
        this.take(exchange, preamble)
        this.notices = []
        return exchange
      } catch (error) {
        // The overflow is a recorded failure, so a replay compacts at the same point whatever model it has.
        if (codeOf(error) !== 'context_overflow' || !conversation.canCompact) throw error
        this.take(await summarize(conversation, setup.options))
      }
    }
  }

  /** Runs the calls of a reply and adds their results. */
  async answerCalls(reply: RecordedReply): Promise<void> {
    this.mustAnswer = false
    const outcomes = await runCalls(reply, this.offered.tools)
    this.conversation.addResults(outcomes)

    const repeated = new Set<string>()
    for (const [index, { name, input, malformed }] of callsIn(reply.parts).entries()) {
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

  private readonly plan: Planner = async (step, priced, outputTokens) => {
    const { conversation, setup } = this
    const { tools, preamble } = this.offered
    const isLast = Math.min(this.maxRounds - this.steps.length, step.inherited.budget.remaining('rounds')) === 1
    const notices = [...this.notices]
    if (isLast && tools.length > 0)
      notices.push('This is your last round. Give your final answer now, and call no tools.')

    const told = notices.map(userSays)
    const inputTokens = conversation.estimate(priced.model.name, preamble) + estimateMessages(told)
    const mayAsk = conversation.canCompact && inputTokens > SHORT_TOKENS
    const window = mayAsk ? await contextTokensOf(priced, step) : (priced.model.contextTokens ?? Infinity)
    if (inputTokens + Math.min(outputTokens, window / 4) > window * FULL && conversation.canCompact) {
      throw new StepbookError('context_overflow', `the conversation nearly fills the context of ${window} tokens.`)
    }
    const messages = [...conversation.messages, ...told]
    const { outputSchema, options } = setup
    const mustAnswer = (outputSchema && (this.mustAnswer || isLast)) || undefined
    const request = { system: options.system, messages, tools: specsOf(tools), outputSchema, mustAnswer }
    return { request, offered: tools, inputTokens, notices: notices.length > 0 ? notices : undefined }
  }

  /** The tools on offer. The runner's own joins them once a result has been cut. */
  private get offered(): Offer {
    const { conversation, setup, agent } = this
    const canReadMore = conversation.wholeTexts.size > 0
    if (this.offer?.canReadMore === canReadMore) return this.offer

    const own = canReadMore ? [ready(readResultTool(conversation.wholeTexts))] : []
    const tools = [...this.allowed, ...own.filter(({ spec }) => !objectionTo(spec.name, agent.run.settings.envelope))]
    const preamble = estimatePreamble({
      system: setup.options.system,
      tools: specsOf(tools),
      outputSchema: setup.outputSchema,
    })
    return (this.offer = { tools, preamble, canReadMore })
  }

  private get maxRounds(): number {
    return this.setup.options.maxRounds ?? DEFAULT_MAX_ROUNDS
  }

  private take(exchange: RecordedReply, preamble?: number): void {
    this.steps.push(preamble === undefined ? { id: exchange.step } : { id: exchange.step, preamble })
    this.fault = undefined
    this.conversation.addExchange(exchange, preamble)
  }

  private assertRoundLeft(): void {
    if (this.steps.length < this.maxRounds) return
    const { id, inherited } = this.agent
    const advice = this.fault === undefined ? 'Raise its maxRounds.' : `Its last answer ${this.fault}`
    const message = `round cap: agent ${id} has not finished in its ${this.maxRounds} rounds. ${advice}`
    throw inherited.budget.errorIfOverSpent({ rounds: 1 }, id) ?? new StepbookError('limit', message)
  }
}

function specsOf(tools: readonly ReadyTool[]): ReadyTool['spec'][] {
  return tools.map(({ spec }) => spec)
}
