import fs from 'node:fs'
import { constants } from 'node:os'
import {
  assertSameCode,
  assertSameSweep,
  canResume,
  clusterOf,
  maxSpendOf,
  planSweep,
  sweepLocally,
  sweepOnCluster,
  sweepRunStateOf,
  type ClusterSettings,
  type SweepListeners,
  type SweepOptions,
  type SweepRunState,
} from '../../sweep/index.js'
import { remoteOptions } from '../remote/index.js'
import { paint, printJson, Screen, type Line } from '../screen.js'
import { changeLine, closingLines, codeWarnings, openingLines, resultOf, tally } from './lines.js'

const DEFAULT_JOBS = 4
/** On a terminal these are only counted. */
const TRANSIENT: SweepRunState['status'][] = ['remote', 'queued', 'running']

export interface ForegroundOptions {
  jobs?: number
  quiet?: boolean
  verbose?: boolean
  cluster?: ClusterSettings
  keepResults?: boolean
}

/**
 * Runs a sweep in the foreground: says what it may spend, shows its progress, forwards signals, and reports the
 * results.
 */
export async function sweepInForeground(options: SweepOptions, foreground: ForegroundOptions): Promise<void> {
  const { jobs = DEFAULT_JOBS, quiet = false, verbose, cluster } = foreground
  const screen = new Screen()
  screen.captureOutput()
  const say = (...lines: Line[]): void => screen.print(...(quiet ? [] : lines))

  if (cluster) clusterOf(cluster)
  const sweep = await planSweep(options)
  const states = new Map<string, SweepRunState>()
  for (const member of sweep.members) states.set(member.plan.id, await sweepRunStateOf(member))
  const all = (): SweepRunState[] => [...states.values()]
  assertSameSweep(sweep.name, all())
  if (!foreground.keepResults) assertSameCode(sweep.name, all())
  const unfinished = all().filter(canResume)
  say(...openingLines(sweep, all(), await maxSpendOf(unfinished)))
  screen.print(...codeWarnings(all()))

  // A run counts as pending until its turn, whatever its earlier status.
  const turns = new Map(unfinished.map(({ member }): [string, string] => [member.plan.id, 'pending']))
  const { signal, kill, exitCode } = listenForSignals()
  const listeners: SweepListeners = {
    signal,
    onNote: (note) => say(paint('dim', note)),
    onChange(state) {
      const { member, status } = state
      states.set(member.plan.id, state)
      turns.set(member.plan.id, status)
      if (quiet) return
      if (!screen.isTerminal || !TRANSIENT.includes(status)) screen.print(changeLine(state))
      screen.setFooter([paint('dim', tally([...turns.values()]))])
    },
  }
  const going = cluster
    ? sweepOnCluster(sweep, unfinished, { confirm: remoteOptions({}).confirm, ...cluster, ...listeners })
    : sweepLocally(sweep, unfinished, { jobs, verbose, kill, ...listeners })
  await going.finally(() => screen.setFooter([]))

  screen.print(...closingLines(sweep, all(), quiet))
  printJson(all().map(resultOf))
  process.exitCode = exitCode() ?? exitCodeOf(all())
}

/** A first signal stops the sweep, and a second kills whatever has not stopped. */
function listenForSignals(): { signal: AbortSignal; kill: AbortSignal; exitCode: () => number | undefined } {
  const [stop, kill] = [new AbortController(), new AbortController()]
  let code: number | undefined
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
    process.on(name, () => {
      // As with a run, a sweep whose output goes to a file has no terminal to lose.
      if (name === 'SIGHUP' && fs.fstatSync(2).isFile()) return
      code ??= 128 + constants.signals[name]
      if (stop.signal.aborted) kill.abort(name)
      stop.abort(name)
    })
  }
  return { signal: stop.signal, kill: kill.signal, exitCode: () => code }
}

/** As for one run, by the worst of them. */
function exitCodeOf(states: SweepRunState[]): number {
  const left = states.map(({ status }) => status).filter((status) => status !== 'completed')
  if (left.length === 0) return 0
  if (left.every((status) => status === 'waiting')) return 4
  return left.every((status) => status === 'waiting' || status === 'aborted') ? 3 : 1
}
