// The fixed part of a climb, which no experiment can change: how scripts are called, and how their output is scored.
import { listOf, suggest } from '../../formats/phrases.js'
import { StepbookError, type StepContext } from '../../index.js'
import type { Outcome } from '../contract/violation.js'
import type { DataSplit, HeldOut } from '../data/store.js'
import type { Direction } from '../metrics.js'
import { scriptContract, type Contract, type ContractDefinition } from '../script-contract.js'
import { bootstrap, MIN_CLUSTERS } from '../statistics.js'
import type { Furnish, Owner } from './checkouts.js'
import type { ClimbOptions } from './options.js'

const FLAGS = {
  seed: { about: 'Take all randomness from it.' },
  split: { about: 'The held-out set to evaluate: `validation`, or once at the end `test`.' },
}

/** The held-out rows that one training predicts. */
export interface Part {
  set: HeldOut
  fold: number
}

/** The validation set, or the first of them. */
export const VALIDATION: Part = { set: 'validation', fold: 0 }

/** One training, whose scripts have kept their contract. */
export interface Trained<Value> extends Part {
  owner: Owner
  checkout: string
  /** The content of their result file. */
  value: Value
  commit: string
  /** The commit that the climb began from. */
  start: string
}

/** A held-out set with a training's output, as the bootstrap needs it. */
export interface Sample {
  /** The numbers of the examples, in groups that are independent of each other. */
  clusters: number[][]
  scoreOf: (examples: readonly number[]) => number | Promise<number>
}

/** What one training scored. */
export interface Measurement {
  score: number
  /** Only for the test set, and only if there was enough to resample. */
  interval?: [number, number]
  isConstant?: boolean
  /** How many examples a scorer gave a score for. */
  examples?: number
  metrics?: Record<string, number>
  /** Absent if nothing is known of single examples. Call it in a step. */
  sample?: (context: StepContext) => Sample
}

export interface Harness<Value = unknown> {
  metric: string
  direction: Direction
  perfect?: number
  data?: DataSplit
  /** The files and folders that reveal held-out labels. */
  secrets: string[]
  /** The file or folder that the scripts write, which is never committed. */
  result: string
  /** Refuses what could not be scored, before anything is spent. */
  check?(context: StepContext): void | Promise<void>
  furnish(part: Part): Furnish
  contractFor(part: Part): Contract<Value>
  /** Calls steps. */
  score(trained: Trained<Value>): Promise<Outcome<Measurement>>
}

/** A 95% interval for a statistic of a sample's examples, unless it has too few. */
export async function intervalOf({ clusters, scoreOf }: Sample): Promise<[number, number] | undefined> {
  return clusters.length < MIN_CLUSTERS ? undefined : bootstrap(clusters, scoreOf)
}

/** The climb's contract with a harness's own flags and result. On the test set, `final` applies. */
export function contractOf<Value>(
  { contract, final }: ClimbOptions,
  set: HeldOut,
  { flags: given, result }: Pick<ContractDefinition<Value>, 'flags' | 'result'>,
): Contract<Value> {
  const own = { ...given, ...FLAGS }
  const flags = Object.entries(contract.flags ?? {})
  const names = flags.map(([name]) => name)
  const invalid = flags.find(([name, flag]) => name in own || flag.value === undefined)
  if (invalid) {
    const rule = `It sets ${listOf(Object.keys(own))} itself, and any other flag needs a value.`
    throw new StepbookError('bad_option', `a climb's contract cannot define the flag "${invalid[0]}". ${rule}`)
  }
  const unknown = Object.keys(final?.flags ?? {}).find((name) => !names.includes(name))
  if (unknown) {
    throw new StepbookError(
      'bad_option',
      `"final" sets the flag "${unknown}", which the contract lacks.${suggest(unknown, names)}`,
    )
  }

  const { flags: values = {}, timeoutSeconds = contract.timeoutSeconds } = (set === 'test' && final) || {}
  const valued = flags.map(([name, flag]) => [name, { ...flag, value: values[name] ?? flag.value }] as const)
  return scriptContract({ ...contract, flags: { ...own, ...Object.fromEntries(valued) }, result, timeoutSeconds })
}
