import type { z } from 'zod'
import { StepbookError } from '../errors.js'
import type { JsonSchema } from '../providers/index.js'
import { checkOptions, currentStep, runStep, titleOf, type StepHandle } from '../run/index.js'
import { AgentLoop, type AgentSetup } from './agent-loop.js'
import { readAnswer } from './answer.js'
import { callsIn, Conversation, textOf } from './conversation.js'
import { agentOptionsSchema, type AgentOptions } from './options.js'
import { compileSchema } from './schemas.js'
import { Threads, type ThreadWork } from './threads.js'
import { prepareTool } from './tool.js'

/**
 * Runs a model with tools until it answers. Returns the final text, or a value that matches the `output` schema. Every
 * model call and tool call is a child step, so a resume continues in mid-conversation.
 */
export function agent<Schema extends z.core.$ZodType>(
  name: string,
  options: AgentOptions & { output: Schema },
): Promise<z.output<Schema>>
export function agent(name: string, options: AgentOptions & { output: JsonSchema }): Promise<unknown>
export function agent(name: string, options: AgentOptions & { output?: undefined }): Promise<string>
export function agent(name: string, options: AgentOptions): Promise<unknown> {
  checkOptions(agentOptionsSchema, options, titleOf('agent', name))
  const { thread, limits, workspace, sandbox } = options
  const output = options.output && compileSchema(options.output, `the output of agent ${name}`)
  const setup = setUp(options, output?.json)
  const { run } = currentStep()
  let work: ThreadWork | undefined

  return runStep({
    name,
    kind: 'agent',
    group: true,
    input: { prompt: options.prompt, ...setup.summary, thread },
    details: { thread },
    limits,
    workspace,
    sandbox,
    onSuccess: thread === undefined ? undefined : () => run.shared(Threads).commit(thread, work),
    async body({ prompt }, _context, step) {
      const conversation = openConversation(step, thread)
      const loop = new AgentLoop(step, setup, conversation)
      conversation.addPrompt(prompt)
      for (;;) {
        const reply = await loop.nextReply()
        if (callsIn(reply.parts).length > 0) {
          await loop.runToolCalls(reply)
        } else if (reply.nonAnswer) {
          loop.askAgain(reply.nonAnswer)
        } else if (reply.stop !== 'pause') {
          const answer = await readAnswer(textOf(reply.parts), output?.validator)
          if ('fault' in answer) {
            loop.reject(answer.fault)
            continue
          }
          work = { agent: step, conversation, steps: loop.steps }
          return answer.value
        }
      }
    },
  })
}

function setUp(options: AgentOptions, outputSchema: JsonSchema | undefined): AgentSetup {
  const tools = (options.tools ?? []).map(prepareTool)
  const described = { tools: tools.map(({ identity }) => identity), outputSchema }
  const summary = {
    system: options.system,
    tools: tools.length > 0 ? tools.map(({ spec }) => spec.name) : undefined,
    digest: tools.length > 0 || outputSchema ? currentStep().run.fingerprint(described).slice(0, 16) : undefined,
  }
  return { options, tools, outputSchema, summary }
}

function openConversation(step: StepHandle, thread: string | undefined): Conversation {
  if (step.inherited.inCleanUp) throw new StepbookError('not_in_clean_up', 'an onStop handler may not call a model.')
  return thread === undefined ? new Conversation() : step.run.shared(Threads).open(thread, step)
}
