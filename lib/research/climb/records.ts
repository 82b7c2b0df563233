import { addSpend, NO_SPEND } from '../../envelope.js'
import { unnumbered } from '../../formats/step-ids.js'
import { z, type JournalRecord, type Spend } from '../../index.js'

/** The journal tags -0, since JSON would lose its sign. No other tagged number can be a score. */
const number = z.union([z.number(), z.object({ value: z.literal('-0') }).transform(() => 0)])

const doubtSchema = z.object({ code: z.string(), message: z.string() })

const intervalSchema = z.tuple([number, number]).nullable()

/** What a successful training showed besides its score. */
const trainingSchema = z.object({
  seconds: z.number(),
  cpuSeconds: z.number(),
  gpus: z.array(z.object({ mean_percent: z.number(), peak_mib: z.number() })),
  /** The end of its output. */
  log: z.string(),
  metrics: z.record(z.string(), number),
  /** Whether it predicted the same for every row. */
  isConstant: z.boolean().optional(),
})

const setupSchema = z.object({
  /** Absent from a climb that began before there were versions. See `Climb.isVersion1`. */
  version: z.int().optional(),
  goal: z.string(),
  metric: z.string(),
  direction: z.enum(['maximize', 'minimize']),
  commit: z.string(),
  /** The best possible score, if that is known. */
  perfect: number.optional(),
  /** Present if the author's own scorer gives the score. */
  scorer: z.object({ runsCandidate: z.boolean() }).optional(),
  /** The modules that the climb's commands import. Absent if the project has no Python file. */
  imports: z.array(z.string()).optional(),
  /** Present if the data came from `splitData`. */
  data: z
    .object({
      rows: z.object({ train: z.int(), validation: z.int(), test: z.int() }),
      duplicates: z.object({ count: z.int(), lines: z.array(z.array(z.int())) }),
      folds: z.int().optional(),
      doubts: z.array(doubtSchema).optional(),
    })
    .optional(),
})

const baselineSchema = z.object({
  score: number,
  commit: z.string(),
  /** The score with each seed, from 1 up. `score` is their mean. */
  seeds: z.array(number),
  /** The gain that one training of an equally noisy candidate would need. */
  minGain: number,
  training: trainingSchema.optional(),
  /** How many examples a scorer gave a score for, over all folds. */
  examples: z.int().optional(),
})

const experimentSchema = z.object({
  number: z.int(),
  /** The experiment that it built on, or 0 for the baseline. */
  parent: z.int().optional(),
  title: z.string(),
  plan: z.string(),
  /** `rejected` was never trained, and `failed` produced no score. */
  status: z.enum(['kept', 'reverted', 'rejected', 'failed']),
  reason: z.string(),
  score: number.optional(),
  seeds: z.array(number).optional(),
  /** The best that it was compared with, and that one's scores, of which a close call may have added some. */
  incumbent: z.object({ number: z.int(), seeds: z.array(number) }).optional(),
  /** The minimum gain that it needed in order to be kept. */
  minGain: number.optional(),
  commit: z.string().optional(),
  diff: z.string().optional(),
  training: trainingSchema.optional(),
  doubts: z.array(doubtSchema).optional(),
})

const holdoutSchema = z.object({
  score: number,
  /** A 95% bootstrap interval. A self-reported score has none, and nor has a test set of very few groups. */
  interval: intervalSchema,
  /**
   * How much better the winner did than the baseline on the same test set, with a paired 95% interval. It is
   * established only if all of that is above 0. Absent if the baseline has no score there.
   */
  gain: z.object({ baseline: number, value: number, interval: intervalSchema, established: z.boolean() }).optional(),
  /** How much better the validation score was than this one. Above 0, it suggests overfitting to the validation set. */
  gap: number,
  selfReported: z.boolean(),
  /** Whether no agent or candidate could read the held-out labels from the files that the climb was told of. */
  protected: z.boolean(),
  /** The runs that had already scored this test set, such as the original of a fork. */
  scoredBefore: z.array(z.string()),
})

const errorSchema = z.object({ code: z.string().optional(), message: z.string() })

const stoppedBySchema = z.enum(['target', 'patience', 'experiments', 'limits'])

/** A reason to suspect that a score is too good. */
export type Doubt = z.infer<typeof doubtSchema>
export type Training = z.infer<typeof trainingSchema>
/** What a climb began from. */
export type Setup = z.infer<typeof setupSchema>
/** The validation score of the starting commit, and the minimum gain to keep. */
export type Baseline = z.infer<typeof baselineSchema>
/** One proposal and what came of it. */
export type Experiment = z.infer<typeof experimentSchema>
/** The winner's score on the test set, and the reasons to doubt it. */
export type Holdout = z.infer<typeof holdoutSchema>
/** The option that ended a climb. */
export type StoppedBy = z.infer<typeof stoppedBySchema>

/** The best so far, by validation. Experiment 0 is the baseline. */
export interface BestResult {
  score: number
  commit: string
  experiment: number
}

/** One climb, as recorded in the journal. */
export interface ClimbSummary {
  setup: Setup
  baseline?: Baseline
  experiments: (Experiment & { parent: number; spend: Spend; refusals: string[] })[]
  stoppedBy?: StoppedBy
  holdout?: Holdout
  /** Why the winner has no held-out score, if that was tried. */
  holdoutFailure?: string
  spend: Spend
  commandSeconds: number
  sandboxed: boolean
  toolsOutside: boolean
}

/** Reads a climb, finished or not, from the records of its run. */
export function summarizeClimb(records: readonly JournalRecord[], climbId: string): ClimbSummary {
  const steps = records.filter((record) => record.type === 'step').filter(({ id }) => id.startsWith(`${climbId}/`))
  const at = (relativeId: string): typeof steps =>
    steps.filter(({ id }) => unnumbered(id.slice(climbId.length + 1)) === relativeId)
  const [setup, baseline, winner, holdout] = ['setup', 'baseline', 'winner', 'holdout'].map((name) => at(name).at(-1))
  const commands = steps.filter(({ kind }) => kind === 'exec')
  const experiments = at('climb/experiment')
    .flatMap(({ id, output }) => (output === undefined ? [] : { id, ...experimentSchema.parse(output) }))
    .sort((a, b) => a.number - b.number)

  return {
    setup: setupSchema.parse(setup?.output),
    baseline: baselineSchema.optional().parse(baseline?.output),
    experiments: experiments.map(({ id, ...experiment }, index) => ({
      ...experiment,
      parent: experiment.parent ?? experiments.slice(0, index).findLast(({ status }) => status === 'kept')?.number ?? 0,
      spend: spendWithin(records, id),
      refusals: refusalsWithin(steps, id),
    })),
    stoppedBy: stoppedBySchema.optional().parse(winner?.input),
    holdout: holdoutSchema.optional().parse(holdout?.output),
    holdoutFailure: errorSchema.safeParse(holdout?.error).data?.message,
    spend: spendWithin(records, climbId),
    commandSeconds: commands.reduce((sum, { ms }) => sum + ms, 0) / 1000,
    sandboxed: wasSandboxed(records),
    toolsOutside: hadToolsOutside(records),
  }
}

/** The whole run counts, since one command with no sandbox could have copied the labels for any later one. */
export function wasSandboxed(records: readonly JournalRecord[]): boolean {
  return !records.some((record) => record.type === 'warn' && /^sandbox_(off|unavailable)$/.test(record.code))
}

/** The source of the data is hidden only inside a climb, so any other agent could have read the labels there. */
export function hadToolsOutside(records: readonly JournalRecord[]): boolean {
  return records.some(
    (record) => record.type === 'start' && record.kind === 'tool' && !/\/climb\/(experiment|select)/.test(record.id),
  )
}

function spendWithin(records: readonly JournalRecord[], parent: string): Spend {
  return records
    .filter((record) => record.type === 'step' || record.type === 'attempt')
    .filter(({ id }) => id.startsWith(`${parent}/`))
    .reduce<Spend>((total, { spend }) => addSpend(total, spend), NO_SPEND)
}

/** The messages of the calls that the file tools refused in an experiment. */
function refusalsWithin(steps: readonly { id: string; kind: string; error?: unknown }[], parent: string): string[] {
  return steps
    .filter(({ id, kind }) => kind === 'tool' && id.startsWith(`${parent}/`))
    .flatMap(({ error }) => errorSchema.safeParse(error).data ?? [])
    .filter(({ code }) => code === 'path_refused')
    .map(({ message }) => message)
}
