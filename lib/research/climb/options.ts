import { limitsSchema } from '../../envelope.js'
import { isObject } from '../../formats/json.js'
import { validate } from '../../formats/validate.js'
import { z, type AgentOptions, type Limits } from '../../index.js'
import type { DataSplit } from '../data/store.js'
import type { Direction, Metric } from '../metrics.js'
import type { ContractDefinition } from '../script-contract.js'

/** An agent's options, except those that the climb sets. */
export type Role = Omit<AgentOptions, 'prompt' | 'output' | 'workspace' | 'thread'>

/** The harness scores the scripts' predictions. */
export interface Measured {
  data: DataSplit
  metric: Metric
}

/** For a task with no predictions. The scripts write their own score, and the report says so. */
export interface SelfReported {
  /** What the score is called. */
  selfReported: string
  direction: Direction
  /** The minimum and maximum valid score. */
  range?: [number, number]
}

/** What `hillClimb` improves, how that is scored, and when it stops. */
export interface ClimbOptions {
  /** What the project does and what to improve, for the agents. */
  goal: string
  /** The climb adds the result file, and the flags `--seed`, `--split` and, with data, `--data-path`. */
  contract: Omit<ContractDefinition<unknown>, 'result'>
  score: Measured | SelfReported
  /** The maximum number of experiments. */
  experiments: number
  /** Stop after this many in a row that were not kept. */
  patience?: number
  /** Stop once the validation score is this good. */
  target?: number
  /** The minimum gain to keep, or how many baseline seeds to estimate it from. Default `{ seeds: 5 }`. */
  minGain?: number | { seeds: number }
  /** Globs for the files that an experiment may not add, change or delete. */
  protect?: string[]
  /** A command that must pass before training, such as the project's tests. */
  check?: string[]
  /** How often a violation goes back to the implementer before its experiment fails. Default 1. */
  repairs?: number
  proposer?: Role
  /** With one, even `{}`, each proposal must be approved before it is implemented. */
  critic?: Role
  implementer?: Role
  /** Caps on the experiments alone. If they run out, the held-out score and the report are still produced. */
  limits?: Limits
  /** The root of a git repository, relative to the enclosing workspace. */
  workspace?: string
  /** Other copies of the labels, relative to the repository. They are hidden even if the envelope shows them. */
  hide?: string[]
}

const count = z.int('it must be a whole number, 1 or more').min(1, 'it must be a whole number, 1 or more')
const words = z.array(z.string().min(1), 'it must be a list of text')
// What is passed on to an agent, a step or the contract is checked there.
const passedOn = z.custom(isObject, 'it must be an object')
const direction = z.enum(['maximize', 'minimize'])
const schema = z.instanceof(z.ZodType)
const metric = z.object({ name: z.string(), direction, label: schema, prediction: schema, score: z.function() })

const optionsSchema = z.strictObject({
  goal: z.string('it must be text').min(1),
  contract: passedOn,
  score: z.union(
    [
      z.strictObject({ data: z.object({ testDigest: z.string() }), metric }),
      z.strictObject({ selfReported: z.string(), direction, range: z.tuple([z.number(), z.number()]).optional() }),
    ],
    "it must be { data: await splitData(…), metric }, or { selfReported: NAME, direction: 'maximize' or 'minimize' }",
  ),
  experiments: count,
  patience: count.optional(),
  target: z.number().optional(),
  minGain: z
    .union(
      [z.number().min(0), z.strictObject({ seeds: z.int().min(2) })],
      'it must be 0 or more, or { seeds: 2 or more }',
    )
    .optional(),
  protect: words.optional(),
  check: words.min(1).optional(),
  repairs: z.int().min(0).optional(),
  proposer: passedOn.optional(),
  critic: passedOn.optional(),
  implementer: passedOn.optional(),
  limits: limitsSchema.optional(),
  workspace: z.string().optional(),
  hide: words.optional(),
})

/** Throws `bad_option` at the first mistake. */
export function checkClimbOptions(name: string, options: ClimbOptions): void {
  validate(optionsSchema, options, { code: 'bad_option', placeOf: () => `hillClimb ${name}` })
}
