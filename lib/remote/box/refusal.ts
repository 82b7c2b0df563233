import { z } from 'zod'
import { codeOf, messageOf, Refusal, StepbookError } from '../../errors.js'
import type { Stay } from './stay.js'

const refusalSchema = z.object({ code: z.string(), message: z.string() })

/** Leaves word, for whoever is waiting, of why a run could not begin. */
export function noteRefusal(stay: Stay, error: unknown): void {
  stay.note('refusal', JSON.stringify({ code: codeOf(error) ?? 'not_started', message: messageOf(error) }))
}

export function refusalOf(stay: Stay): StepbookError {
  const noted = stay.noted('refusal')
  if (noted === undefined) return new StepbookError('not_started', `the runner ended before it began. See ${stay.log}.`)
  const { code, message } = refusalSchema.parse(JSON.parse(noted))
  return new Refusal(code, message)
}
