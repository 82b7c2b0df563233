import { z } from 'zod'
import { envelopeSchema } from '../../envelope.js'
import { mirrorAccessSchema } from '../mirror/index.js'

/** How a resume departs from the settings in the journal. */
const revisionsSchema = z.object({
  answers: z.record(z.string(), z.union([z.object({ typed: z.string() }), z.object({ value: z.unknown() })])),
  retry: z.array(z.string()).optional(),
  keep: z.array(z.string()).optional(),
  envelope: envelopeSchema.optional(),
  override: z.string().optional(),
  model: z.string().optional(),
  baseUrl: z.string().optional(),
})

/** A watchdog's configuration. It may hold secrets, so it is never written to disk. */
export const watchdogConfigSchema = z.object({
  deadline: z.iso.datetime(),
  revisions: revisionsSchema,
  mirror: mirrorAccessSchema.optional(),
})

export type WatchdogConfig = z.infer<typeof watchdogConfigSchema>

export type Revisions = z.infer<typeof revisionsSchema>
