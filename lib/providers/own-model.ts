import { z } from 'zod'
import { describeIssues } from '../formats/typed.js'
import { ModelError, type Model, type Reply, type Usage } from './model.js'

const figure = z.number().min(0)
const usageSchema = z.object({
  inputTokens: figure,
  outputTokens: figure,
  cacheReadTokens: figure.nullish(),
  cacheWriteTokens: figure.nullish(),
  usd: figure.nullish(),
})

const replySchema = z.object({
  parts: z.array(
    z.discriminatedUnion('type', [
      z.object({ type: z.enum(['text', 'reasoning']), text: z.string() }),
      z.object({ type: z.literal('call'), id: z.string(), name: z.string() }),
    ]),
  ),
  stop: z.enum(['end', 'length', 'refusal', 'pause']),
  usd: figure.nullish(),
})

/**
 * A user's own model, with what it gives checked at the border. A count that is `undefined` or `NaN` would pass every
 * cap, so such usage is taken as missing, which the runner then estimates.
 */
export function withCheckedReplies(model: Model): Model {
  const { name, contextTokens, minOutputTokens } = model
  return {
    name,
    contextTokens,
    minOutputTokens,
    async generate(request) {
      try {
        return checked(await model.generate(request), name)
      } catch (error) {
        if (error instanceof ModelError && faultIn(error.failure.usage)) error.failure.usage = undefined
        throw error
      }
    },
  }
}

function checked(reply: Reply, name: string): Reply {
  const { error } = replySchema.safeParse(reply)
  if (error) {
    const message = `${name}: generate must give { parts, stop, usage }, and did not:\n${describeIssues(error)}`
    throw new ModelError('bad_reply', message, { transient: false, billed: true })
  }
  const fault = faultIn(reply.usage)
  if (fault === undefined) return reply
  const warning = { code: 'bad_usage', message: `The usage that ${name} gives cannot be counted:\n${fault}` }
  return { ...reply, usage: undefined, warnings: [...(reply.warnings ?? []), warning] }
}

function faultIn(usage: Usage | undefined): string | undefined {
  const error = usage && usageSchema.safeParse(usage).error
  return error ? describeIssues(error) : undefined
}
