import { addSpend, NO_SPEND } from '../../envelope.js'
import { unnumbered } from '../../formats/step-ids.js'
import { z, type JournalRecord, type Spend } from '../../index.js'

/** The journal tags -0, since JSON would lose its sign. No other tagged number can be a score. */
const number = z.union([z.number(), z.object({ value: z.literal('-0') }).transform(() => 0)])

const setupSchema = z.object({
  goal: z.string(),
  metric: z.string(),
  direction: z.enum(['maximize', 'minimize']),
  commit: z.string(),
  /** Absent if the score is self-reported. */
  data: z
    .object({
      rows: z.object({ train: z.int(), validation: z.int(), test: z.int() }),
      duplicates: z.object({ count: z.int(), lines: z.array(z.array(z.int())) }),
    })
    .optional(),
})

const baselineSchema = z.object({
  score: number,
  commit: z.string(),
  /** The score with each seed. The first is `score`, and every experiment is run with that seed. */
  seeds: z.array(number),
  minGain: number,
})

const experimentSchema = z.object({
  number: z.int(),
  title: z.string(),
  plan: z.string(),
  /** `rejected` was never trained, and `failed` produced no score. */
  status: z.enum(['kept', 'reverted', 'rejected', 'failed']),
  reason: z.string(),
  score: number.optional(),
  /** The minimum gain that it needed in order to be kept. */
  minGain: number.optional(),
  commit: z.string().optional(),
  diff: z.string().optional(),
})

const holdoutSchema = z.object({
  score: number,
  /** A 95% bootstrap interval. A self-reported score has none, and nor has a test set of very few groups. */
  interval: z.tuple([number, number]).nullable(),
  /** How much better the validation score was than this one. Above 0, it suggests overfitting to the validation set. */
  gap: number,
  selfReported: z.boolean(),
  /** False if a command had no sandbox, a tool ran outside a climb, or the score is self-reported. */
  protected: z.boolean(),
  /** The runs that had already scored this test set, such as the original of a fork. */
  scoredBefore: z.array(z.string()),
})

const errorSchema = z.object({ code: z.string().optional(), message: z.string() })

const stoppedBySchema = z.enum(['target', 'patience', 'experiments', 'limits'])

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
  experiments: (Experiment & { spend: Spend; refusals: string[] })[]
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

  return {
    setup: setupSchema.parse(setup?.output),
    baseline: baselineSchema.optional().parse(baseline?.output),
    experiments: at('climb/experiment')
      .filter(({ output }) => output !== undefined)
      .map(({ id, output }) => ({
        ...experimentSchema.parse(output),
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
    (record) => record.type === 'start' && record.kind === 'tool' && !record.id.includes('/climb/experiment'),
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
