import fs from 'node:fs'
import { constants } from 'node:os'
import {
  assertCanShareProcess,
  assertSameCode,
  assertSameSweep,
  assertStillCapped,
  canResume,
  clusterOf,
  countTowardsCap,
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
import { exitNow, paint, printJson, Screen, type Line } from '../screen.js'
import { changeLine, closingLines, codeWarnings, openingLines, resultOf, tally } from './lines.js'
import { SharedProcess } from './shared-process.js'

const DEFAULT_JOBS = 4
/** On a terminal these are only counted. */
const TRANSIENT: SweepRunState['status'][] = ['remote', 'queued', 'running']

export interface ForegroundOptions {
  jobs?: number
  quiet?: boolean
  verbose?: boolean
  cluster?: ClusterSettings
  inProcess?: { requestsPerMinute?: number }
  keepResults?: boolean
}

/**
 * Runs a sweep in the foreground: says what it may spend, shows its progress, forwards signals, and reports the
 * results.
 */
export async function sweepInForeground(options: SweepOptions, foreground: ForegroundOptions): Promise<void> {
  const { jobs = DEFAULT_JOBS, quiet = false, verbose, cluster, inProcess } = foreground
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
  if (unfinished.length > 0) assertStillCapped(sweep, all())
  if (inProcess) assertCanShareProcess(sweep, unfinished, inProcess)
  const usedUsd = await countTowardsCap(sweep, all())
  say(...openingLines(sweep, all(), await maxSpendOf(unfinished), usedUsd))
  screen.print(...codeWarnings(all()))

  // A run counts as pending until its turn, whatever its earlier status.
  const turns = new Map(unfinished.map(({ member }): [string, string] => [member.plan.id, 'pending']))
  const { signal, kill } = listenForSignals()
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
  const run = (): Promise<void> => {
    if (cluster)
      return sweepOnCluster(sweep, unfinished, { confirm: remoteOptions({}).confirm, ...cluster, ...listeners })
    const local = { jobs, verbose, kill, ...listeners }
    if (!inProcess) return sweepLocally(sweep, unfinished, local)
    const shared = new SharedProcess(screen)
    const sharing = { ...local, inProcess: { ...inProcess, hostOptions: () => shared.hostOptions() } }
    kill.addEventListener('abort', () => {
      process.exitCode = signalCodeOf(signal)
      exitNow()
    })
    return shared.host(sweep.settings.workspace, () => sweepLocally(sweep, unfinished, sharing))
  }
  await run().finally(() => screen.setFooter([]))

  screen.print(...closingLines(sweep, all(), quiet))
  printJson(all().map(resultOf))
  process.exitCode = signal.aborted ? signalCodeOf(signal) : exitCodeOf(all())
}

/** A first signal stops the sweep, and a second kills whatever has not stopped. */
function listenForSignals(): { signal: AbortSignal; kill: AbortSignal } {
  const [stop, kill] = [new AbortController(), new AbortController()]
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
    process.on(name, () => {
      // As with a run, a sweep whose output goes to a file has no terminal to lose.
      if (name === 'SIGHUP' && fs.fstatSync(2).isFile()) return
      if (stop.signal.aborted) kill.abort(name)
      stop.abort(name)
    })
  }
  return { signal: stop.signal, kill: kill.signal }
}

function signalCodeOf({ reason }: AbortSignal): number {
  return 128 + constants.signals[reason as NodeJS.Signals]
}

/** As for one run, by the worst of them. */
function exitCodeOf(states: SweepRunState[]): number {
  const hasHitCap = states.some((each) => each.hasHitCap)
  const left = states
    .map(({ status }) => (hasHitCap && status === 'pending' ? 'aborted' : status))
    .filter((status) => status !== 'completed')
  if (left.length === 0) return 0
  if (left.every((status) => status === 'waiting')) return 4
  return left.every((status) => status === 'waiting' || status === 'aborted') ? 3 : 1
}
