import { z } from 'zod'

/** A denial as a person types it: `no: the amount is too high`. */
const TYPED_DENIAL = /^\s*(?:no?|false)\s*[:,]\s*(\S[^]*)$/i

/** The answer to a tool call's approval. A denial may give the model a reason. */
export const approvalSchema = z.preprocess(
  (answer) => {
    const reason = typeof answer === 'string' ? TYPED_DENIAL.exec(answer)?.[1] : undefined
    return reason === undefined ? answer : { approved: false, reason }
  },
  z.union(
    [z.boolean(), z.strictObject({ approved: z.literal(false), reason: z.string().optional() })],
    'it must be a boolean, such as yes or no. To give the model a reason, write "no: REASON"',
  ),
)

export type Approval = z.output<typeof approvalSchema>
