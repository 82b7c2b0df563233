import type { z } from 'zod'
import type { Schema as AnySchema } from '../formats/schemas.js'
import { assertMayCallModel, callsIn, textOf } from '../metering/index.js'
import type { JsonSchema } from '../providers/index.js'
import { checkOptions, currentStep, runStep, titleOf } from '../run/index.js'
import { AgentLoop } from './agent-loop.js'
import { readAnswer } from './answer.js'
import { Conversation } from './conversation.js'
import { agentOptionsSchema, type AgentOptions } from './options.js'
import { setUp } from './setup.js'
import { Threads, type ThreadWork } from './threads.js'

/**
 * Runs a model with tools until it answers. Returns the final text, or a value that matches the `output` schema. Every
 * model call and tool call is a child step, so a resume continues in mid-conversation.
 */
export function agent<Schema extends z.core.$ZodType>(
  name: string,
  options: AgentOptions & { output: Schema },
): Promise<z.output<Schema>>
export function agent<Output>(name: string, options: AgentOptions & { output: AnySchema<Output> }): Promise<Output>
export function agent(name: string, options: AgentOptions & { output: JsonSchema }): Promise<unknown>
export function agent(name: string, options: AgentOptions & { output?: undefined }): Promise<string>
export function agent(name: string, options: AgentOptions): Promise<unknown> {
  const title = titleOf('agent', name)
  checkOptions(agentOptionsSchema, options, title)
  const { system, thread, limits, workspace, sandbox } = options
  const { tools, output, digest } = setUp(options, title)
  const summary = { system, tools: tools.length > 0 ? tools.map(({ spec }) => spec.name) : undefined, digest }
  const { run } = currentStep()
  let work: ThreadWork | undefined

  return runStep({
    name,
    kind: 'agent',
    group: true,
    input: { prompt: options.prompt, ...summary, thread },
    details: { thread },
    limits,
    workspace,
    sandbox,
    onSuccess: thread === undefined ? undefined : () => run.shared(Threads).commit(thread, work),
    async body({ prompt }, _context, step) {
      assertMayCallModel(step)
      const conversation = thread === undefined ? new Conversation() : run.shared(Threads).open(thread, step)
      const loop = new AgentLoop(step, { options, tools, outputSchema: output?.json, summary }, conversation)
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
