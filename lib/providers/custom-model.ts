import { z } from 'zod'
import { describeIssues } from '../formats/typed.js'
import { ModelError, type Model, type Reply, type Usage } from './model.js'

const nonNegative = z.number().min(0)
const usageSchema = z.object({
  inputTokens: nonNegative,
  outputTokens: nonNegative,
  cacheReadTokens: nonNegative.nullish(),
  cacheWriteTokens: nonNegative.nullish(),
  webSearches: nonNegative.nullish(),
  usd: nonNegative.nullish(),
})

const replySchema = z.object({
  parts: z.array(
    z.discriminatedUnion('type', [
      z.object({ type: z.enum(['text', 'reasoning', 'search']), text: z.string() }),
      z.object({ type: z.literal('call'), id: z.string(), name: z.string() }),
    ]),
  ),
  stop: z.enum(['end', 'length', 'refusal', 'pause']),
  usd: nonNegative.nullish(),
})

/**
 * Wraps a custom model to validate its replies. A count that is `undefined` or `NaN` would pass every cap check, so
 * such usage is treated as missing, and the runner estimates it.
 */
export function withCheckedReplies(model: Model): Model {
  const { name, contextTokens, minOutputTokens } = model
  return {
    name,
    contextTokens,
    minOutputTokens,
    async generate(request) {
      try {
        return validateReply(await model.generate(request), name)
      } catch (error) {
        if (error instanceof ModelError && usageProblemIn(error.failure.usage)) error.failure.usage = undefined
        throw error
      }
    },
  }
}

function validateReply(reply: Reply, name: string): Reply {
  const { error } = replySchema.safeParse(reply)
  if (error) {
    const message = `${name}: generate must return { parts, stop, usage }, and did not:\n${describeIssues(error)}`
    throw new ModelError('bad_reply', message, { transient: false, billed: true })
  }
  const problem = usageProblemIn(reply.usage)
  if (problem === undefined) return reply
  const warning = { code: 'bad_usage', message: `The usage that ${name} returned cannot be counted:\n${problem}` }
  return { ...reply, usage: undefined, warnings: [...(reply.warnings ?? []), warning] }
}

function usageProblemIn(usage: Usage | undefined): string | undefined {
  const error = usage && usageSchema.safeParse(usage).error
  return error ? describeIssues(error) : undefined
}
