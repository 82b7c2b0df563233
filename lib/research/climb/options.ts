import { limitsSchema } from '../../envelope.js'
import { isObject } from '../../formats/json.js'
import { validate } from '../../formats/validate.js'
import { z, type AgentOptions, type Limits } from '../../index.js'
import type { DataSplit } from '../data/store.js'
import type { Direction, Metric } from '../metrics.js'
import type { ContractDefinition } from '../script-contract.js'
import type { Select } from './select.js'

/** An agent's options, except those that the climb sets. */
export type Role = Omit<AgentOptions, 'prompt' | 'output' | 'workspace' | 'thread'>

/** The harness scores the scripts' predictions. */
export interface Measured {
  data: DataSplit
  metric: Metric
}

/** A scorer of the author's own reads the scripts' output, in a second sandbox. */
export interface Evaluated {
  /** The scorer's program and arguments. It runs among the files that the climb began from. */
  evaluate: string[]
  direction: Direction
  /** What the score is called. Default: `score`. */
  name?: string
  /** A file or folder that only the scorer sees, relative to the repository. */
  private?: string
  /** A file or folder of inputs for the scripts, relative to the repository. */
  public?: string
  /** In place of `public`: the scripts get its sets, and the scorer their labels. */
  data?: DataSplit
  /** Tells the agents what the scripts must write. */
  output?: string
  /** The best possible score, by which one that is too good is recognized. */
  perfect?: number
  /** Gives the scorer the candidate's code too. That code can then read the private files, and the result says so. */
  runsCandidate?: boolean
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
  score: Measured | Evaluated | SelfReported
  /** The maximum number of experiments. */
  experiments: number
  /** Stop after this many in a row that were not kept. */
  patience?: number
  /** Stop once the validation score is this good. */
  target?: number
  /** A fixed gain that one training must show, or the most seeds to spend on a close call. Default `{ seeds: 5 }`. */
  minGain?: number | { seeds: number }
  /** Globs for the files that an experiment may not add, change or delete. */
  protect?: string[]
  /** A command that must pass before training, such as the project's tests. */
  check?: string[]
  /** How often a veto goes back to the proposer, and a veto or a violation to the implementer. Default 1. */
  repairs?: number
  proposer?: Role
  /** With one, even `{}`, each proposal must be approved before it is implemented. */
  critic?: Role
  implementer?: Role
  /** With one, even `{}`, each diff must be approved before it is trained. */
  reviewer?: Role
  /** How many experiments are in flight at once. Default 1. */
  parallel?: number
  /** Chooses what each experiment builds on. Default: `greedy`, the best so far. */
  select?: 'greedy' | 'tree' | Select
  /** A shell command that makes the repository ready on a machine. It has no sandbox, and must be safe to repeat. */
  setup?: string
  /** The interpreter that `python` and `python3` stand for: a name, or a path relative to the repository. */
  python?: string
  /** Says that a script which is cut off goes on from its own checkpoint, so that it need not start again. */
  checkpoints?: boolean
  /** Other flag values and another time limit for the last training, whose result is scored on the test set. */
  final?: { flags?: Record<string, string | number>; timeoutSeconds?: number }
  /** A folder of files to start from, in place of the repository's HEAD. */
  starter?: string
  /** Caps on the experiments alone. If they run out, the held-out score and the report are still produced. */
  limits?: Limits
  /** The root of a git repository, relative to the enclosing workspace. */
  workspace?: string
  /** Other copies of the labels, relative to the repository. They are hidden even if the envelope shows them. */
  hide?: string[]
}

const count = z.int('it must be a whole number, 1 or more').min(1, 'it must be a whole number, 1 or more')
const text = z.string('it must be text').min(1)
const words = z.array(z.string().min(1), 'it must be a list of text')
// What is passed on to an agent, a step or the contract is checked there.
const passedOn = z.custom(isObject, 'it must be an object')
const direction = z.enum(['maximize', 'minimize'])
const schema = z.instanceof(z.ZodType)
const metric = z.object({ name: z.string(), direction, label: schema, prediction: schema, score: z.function() })
const data = z.object({ testDigest: z.string() }, 'it must be what `await splitData(…)` returns')

const evaluatedSchema = z
  .strictObject({
    evaluate: words.min(1),
    direction,
    name: text.optional(),
    private: text.optional(),
    public: text.optional(),
    data: data.optional(),
    output: text.optional(),
    perfect: z.number().optional(),
    runsCandidate: z.boolean().optional(),
  })
  .refine((score) => score.private ?? score.data, 'give private, the files that only the scorer may see')
  .refine((score) => !(score.public && score.data), 'give only one of public and data')

const optionsSchema = z.strictObject({
  goal: text,
  contract: passedOn,
  score: z.union(
    [
      z.strictObject({ data, metric }),
      z.strictObject({ selfReported: z.string(), direction, range: z.tuple([z.number(), z.number()]).optional() }),
    ],
    "it must be { data: await splitData(…), metric }, { evaluate, private, direction }, or { selfReported: NAME, direction: 'maximize' or 'minimize' }",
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
  reviewer: passedOn.optional(),
  parallel: count.optional(),
  select: z.union([z.enum(['greedy', 'tree']), z.function()], "it must be 'greedy', 'tree' or a function").optional(),
  setup: text.optional(),
  python: text.optional(),
  checkpoints: z.boolean().optional(),
  final: z
    .strictObject({
      flags: z.record(z.string(), z.union([z.string(), z.number()])),
      timeoutSeconds: z.number().positive(),
    })
    .partial()
    .optional(),
  starter: text.optional(),
  limits: limitsSchema.optional(),
  workspace: z.string().optional(),
  hide: words.optional(),
})

/** Throws `bad_option` at the first mistake. */
export function checkClimbOptions(name: string, options: ClimbOptions): void {
  // A union would not say which of a scorer's many options is wrong.
  const isEvaluated = isObject(options) && isObject(options.score) && 'evaluate' in options.score
  validate(isEvaluated ? optionsSchema.extend({ score: evaluatedSchema }) : optionsSchema, options, {
    code: 'bad_option',
    placeOf: () => `hillClimb ${name}`,
  })
}
