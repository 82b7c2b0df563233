import { z } from 'zod'
import type { Stay } from '../box/stay.js'

/** What a stay knows of its latest job. It is written before the job is asked for. */
const ticketSchema = z.object({
  v: z.literal(1),
  /** No other submission has this name. */
  name: z.string(),
  task: z.int().optional(),
  /** How many records the journal had then. */
  after: z.int(),
  max_requeues: z.int(),
})

export type Ticket = z.infer<typeof ticketSchema>

/** The variable that brings a job its order, which may hold secrets. */
export const ORDER_VARIABLE = 'STEPBOOK_ORDER'

export function ticketOf(stay: Stay): Ticket | undefined {
  const text = stay.noted('job.json')
  return text === undefined ? undefined : ticketSchema.parse(JSON.parse(text))
}
