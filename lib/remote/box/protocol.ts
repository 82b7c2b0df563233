// What a box can be asked. Both ends are always the same build, since the caller installs its own.
import { z } from 'zod'
import { envelopeSchema } from '../../envelope.js'
import { checkoutStateSchema, commitSchema, localSettingsSchema } from '../../git/index.js'
import { mirrorAccessSchema } from '../mirror/location.js'
import { listedSchema } from '../parcel/files.js'
import { jobSchema } from '../slurm/queue.js'
import { slurmSchema } from '../slurm/settings.js'

/** Which stay is meant: the run, and the folder that it has on the box. */
const address = { id: z.string(), home: z.string() }
const nothing = z.object({})
const finding = z.object({ ok: z.boolean(), detail: z.string() })
const variables = z.record(z.string(), z.string())

/** What the runner is to do otherwise than the journal says. */
const revisionsSchema = z.object({
  answers: z.record(z.string(), z.union([z.object({ typed: z.string() }), z.object({ value: z.unknown() })])),
  retry: z.array(z.string()).optional(),
  keep: z.array(z.string()).optional(),
  envelope: envelopeSchema.optional(),
  override: z.string().optional(),
  model: z.string().optional(),
  baseUrl: z.string().optional(),
})

/** All that a watchdog is told. It may hold secrets, so it is never written down. */
export const orderSchema = z.object({
  deadline: z.iso.datetime(),
  revisions: revisionsSchema,
  mirror: mirrorAccessSchema.optional(),
})

const countsSchema = z.object({
  rounds: z.number(),
  tool_calls: z.number(),
  input_tokens: z.number(),
  output_tokens: z.number(),
  usd: z.number().nullable(),
})
const spendSchema = countsSchema.extend({ seconds: z.number(), unconfirmed: countsSchema.optional() })

const waitingSchema = z.object({
  id: z.string(),
  kind: z.enum(['question', 'decision']),
  message: z.string(),
  schema: z.json().optional(),
})

/** How a run stands on a box. */
const standingSchema = z.object({
  status: z.enum(['not_started', 'running', 'crashed', 'completed', 'failed', 'aborted', 'waiting', 'interrupted']),
  /** Where it is, or where it stopped. */
  step: z.string().nullable(),
  spend: spendSchema,
  reason: z.string().optional(),
  waiting: z.array(waitingSchema).optional(),
  /** When the watchdog will end it, if it is running. */
  deadline: z.string().optional(),
  warnings: z.number(),
  /** The time of its last record. */
  updated_at: z.string(),
  /** On a cluster, its latest job, for as long as Slurm remembers it. While that waits, the run counts as running. */
  job: jobSchema.optional(),
})

const checkout = z.object({ project: commitSchema, code: checkoutStateSchema })

const SCHEMAS = {
  preflight: {
    request: z.object({
      root: z.string(),
      projects: z.array(commitSchema),
      needsGpu: z.boolean(),
      slurm: slurmSchema.optional(),
    }),
    reply: z.object({
      git: finding,
      sandbox: finding,
      gpu: finding.optional(),
      freeBytes: z.number(),
      /** The commits of these projects that the box has. */
      tips: z.array(commitSchema),
    }),
  },
  /** The bytes of the files follow the request. */
  deliver: {
    request: z.object({
      ...address,
      root: z.string(),
      files: z.array(listedSchema),
      project: commitSchema,
      /** The flow's repository, if it is not the workspace's. */
      flow: checkout.optional(),
      habits: localSettingsSchema,
      env: variables,
    }),
    reply: nothing,
  },
  discard: { request: z.object(address), reply: nothing },
  start: {
    request: z.object({
      ...address,
      ...orderSchema.omit({ deadline: true }).shape,
      seconds: z.number(),
      env: variables,
      /** Leaves alone a run that has been started before. */
      onlyFirst: z.boolean(),
      slurm: slurmSchema.optional(),
    }),
    reply: standingSchema,
  },
  /** Starts many runs on a cluster, but for those that are going, or that need a person. */
  submit: {
    request: z.object({
      stays: z.array(z.object(address)),
      slurm: slurmSchema,
      title: z.string(),
      seconds: z.number(),
      env: variables,
      atOnce: z.int().optional(),
    }),
    reply: z.object({ arrays: z.array(z.object({ id: z.string(), tasks: z.int() })), deadline: z.string() }),
  },
  /** It replies whenever one of the runs has changed its status, until all have stopped. */
  survey: {
    request: z.object({ stays: z.array(z.object(address)) }),
    reply: z.object({ id: z.string(), standing: standingSchema }),
  },
  status: { request: z.object(address), reply: standingSchema },
  /** It replies for each batch of lines, which follow the reply, until the run has stopped. */
  records: {
    request: z.object({ ...address, offset: z.int(), follows: z.boolean() }),
    reply: z.object({ size: z.int().min(0) }),
  },
  /** The bytes of the files that the caller lacks follow the reply. */
  pack: {
    request: z.object({ ...address, atHand: z.array(listedSchema), known: z.array(commitSchema) }),
    reply: z.object({ files: z.array(listedSchema), standing: standingSchema }),
  },
  /** Gives up the run, if its journal still has this many records. */
  release: { request: z.object({ ...address, records: z.int(), transfer: z.string() }), reply: nothing },
  kill: { request: z.object({ ...address, reason: z.string() }), reply: standingSchema },
  /** The runs that the box owns. `claimed` names the stays that the caller's journals lead to. */
  list: {
    request: z.object({ root: z.string(), claimed: z.array(z.string()) }),
    reply: z.array(z.object({ ...address, standing: standingSchema })),
  },
}

export type Verb = keyof typeof SCHEMAS
export type Requests = { [Each in Verb]: z.infer<(typeof SCHEMAS)[Each]['request']> }
export type Replies = { [Each in Verb]: z.infer<(typeof SCHEMAS)[Each]['reply']> }

export const VERBS: { [Each in Verb]: { request: z.ZodType<Requests[Each]>; reply: z.ZodType<Replies[Each]> } } =
  SCHEMAS

export type Address = Requests['status']
export type Order = z.infer<typeof orderSchema>
export type Revisions = z.infer<typeof revisionsSchema>
export type Standing = z.infer<typeof standingSchema>

export function isVerb(word: string): word is Verb {
  return Object.hasOwn(SCHEMAS, word)
}
