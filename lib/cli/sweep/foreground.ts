import fs from 'node:fs'
import { constants } from 'node:os'
import {
  assertSameCode,
  assertSameSweep,
  canGoOn,
  clusterOf,
  mostToSpend,
  planSweep,
  standingOf,
  sweepLocally,
  sweepOnCluster,
  type ClusterTerms,
  type Standing,
  type SweepListeners,
  type SweepOptions,
} from '../../sweep/index.js'
import { remoteOptions } from '../remote/terminal.js'
import { paint, printJson, Screen, type Line } from '../screen.js'
import { changeLine, closingLines, codeWarnings, openingLines, resultOf, tally } from './lines.js'

const DEFAULT_JOBS = 4
/** On a terminal these are only counted. */
const PASSING: Standing['status'][] = ['remote', 'queued', 'running']

export interface Manner {
  jobs?: number
  quiet?: boolean
  verbose?: boolean
  cluster?: ClusterTerms
  keepResults?: boolean
}

/** Stays with a sweep: says what it may spend, shows its progress, passes on signals, and reports how it went. */
export async function sweepInForeground(options: SweepOptions, manner: Manner): Promise<void> {
  const { jobs = DEFAULT_JOBS, quiet = false, verbose, cluster } = manner
  const screen = new Screen()
  screen.captureOutput()
  const say = (...lines: Line[]): void => screen.print(...(quiet ? [] : lines))

  if (cluster) clusterOf(cluster)
  const sweep = await planSweep(options)
  const standings = new Map<string, Standing>()
  for (const member of sweep.members) standings.set(member.plan.id, await standingOf(member))
  const all = (): Standing[] => [...standings.values()]
  assertSameSweep(sweep.name, all())
  if (!manner.keepResults) assertSameCode(sweep.name, all())
  const unfinished = all().filter(canGoOn)
  say(...openingLines(sweep, all(), await mostToSpend(unfinished)))
  screen.print(...codeWarnings(all()))

  // Until a run has had its turn, how it stood before is no news.
  const turns = new Map(unfinished.map(({ member }): [string, string] => [member.plan.id, 'pending']))
  const { signal, kill, exitCode } = listenForSignals()
  const listeners: SweepListeners = {
    signal,
    onNote: (note) => say(paint('dim', note)),
    onChange(standing) {
      const { member, status } = standing
      standings.set(member.plan.id, standing)
      turns.set(member.plan.id, status)
      if (quiet) return
      if (!screen.isTerminal || !PASSING.includes(status)) screen.print(changeLine(standing))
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
function exitCodeOf(standings: Standing[]): number {
  const left = standings.map(({ status }) => status).filter((status) => status !== 'completed')
  if (left.length === 0) return 0
  if (left.every((status) => status === 'waiting')) return 4
  return left.every((status) => status === 'waiting' || status === 'aborted') ? 3 : 1
}
