// The calls that a host serves. Both ends are always the same build, since the caller installs its own.
import { z } from 'zod'
import { commitSchema } from '../../git/index.js'
import { schedulerSettingsSchema } from '../backends/index.js'
import {
  addressSchema,
  deliverySchema,
  hostFactsSchema,
  remoteStateSchema,
  watchdogConfigSchema,
} from '../host/index.js'
import { fileEntrySchema } from '../payload/index.js'

const address = addressSchema.shape
const nothing = z.object({})
const variables = z.record(z.string(), z.string())

const SCHEMAS = {
  preflight: {
    request: z.object({
      root: z.string(),
      projects: z.array(commitSchema),
      needsGpu: z.boolean(),
      ...schedulerSettingsSchema.shape,
    }),
    reply: hostFactsSchema,
  },
  /** The bytes of the files follow the request. */
  deliver: {
    request: deliverySchema,
    reply: nothing,
  },
  discard: { request: addressSchema, reply: nothing },
  start: {
    request: z.object({
      ...address,
      ...watchdogConfigSchema.omit({ deadline: true }).shape,
      seconds: z.number(),
      env: variables,
      /** Does nothing if the run has been started before. */
      onlyFirst: z.boolean(),
      ...schedulerSettingsSchema.shape,
    }),
    reply: remoteStateSchema,
  },
  /** Starts many runs on a cluster, except those that are running, or that need a person. */
  submit: {
    request: z.object({
      stays: z.array(addressSchema),
      ...schedulerSettingsSchema.shape,
      title: z.string(),
      seconds: z.number(),
      env: variables,
      atOnce: z.int().optional(),
    }),
    reply: z.object({ arrays: z.array(z.object({ id: z.string(), tasks: z.int() })), deadline: z.string() }),
  },
  /** It replies whenever one of the runs has changed its status, until all have stopped. */
  survey: {
    request: z.object({ stays: z.array(addressSchema) }),
    reply: z.object({ id: z.string(), standing: remoteStateSchema }),
  },
  status: { request: addressSchema, reply: remoteStateSchema },
  /** It replies for each batch of lines, which follow the reply, until the run has stopped. */
  records: {
    request: z.object({ ...address, offset: z.int(), follows: z.boolean() }),
    reply: z.object({ size: z.int().min(0) }),
  },
  /** The bytes of the files that the caller lacks follow the reply. */
  pack: {
    request: z.object({ ...address, atHand: z.array(fileEntrySchema), known: z.array(commitSchema) }),
    reply: z.object({ files: z.array(fileEntrySchema), standing: remoteStateSchema }),
  },
  /** Gives up ownership of the run, if its journal still has this many records. */
  release: { request: z.object({ ...address, records: z.int(), transfer: z.string() }), reply: nothing },
  kill: { request: z.object({ ...address, reason: z.string() }), reply: remoteStateSchema },
  /** The runs that the host owns. `claimed` lists the run directories that the caller's journals point to. */
  list: {
    request: z.object({ root: z.string(), claimed: z.array(z.string()) }),
    reply: z.array(z.object({ ...address, standing: remoteStateSchema })),
  },
}

export type Verb = keyof typeof SCHEMAS
export type Requests = { [Each in Verb]: z.infer<(typeof SCHEMAS)[Each]['request']> }
export type Replies = { [Each in Verb]: z.infer<(typeof SCHEMAS)[Each]['reply']> }

export const VERBS: { [Each in Verb]: { request: z.ZodType<Requests[Each]>; reply: z.ZodType<Replies[Each]> } } =
  SCHEMAS

export function isVerb(word: string): word is Verb {
  return Object.hasOwn(SCHEMAS, word)
}
