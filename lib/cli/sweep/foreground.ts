import { assertCanTrace, type HostOptions } from '../../run/index.js'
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
import { listenForSignals, signalCodeOf } from '../signals.js'
import {
  changeLine,
  closingLines,
  codeWarnings,
  envelopeWarnings,
  openingLines,
  resultOf,
  strayWarnings,
  tally,
} from './lines.js'
import { shareProcess } from './shared-process.js'

const DEFAULT_JOBS = 4
/** On a terminal these are only counted. */
const TRANSIENT: SweepRunState['status'][] = ['remote', 'queued', 'running']

export interface ForegroundOptions {
  jobs?: number
  quiet?: boolean
  verbose?: boolean
  otlp?: boolean
  cluster?: ClusterSettings
  inProcess?: { requestsPerMinute?: number }
  keepResults?: boolean
}

/**
 * Runs a sweep in the foreground: says what it may spend, shows its progress, forwards signals, and reports the
 * results.
 */
export async function sweepInForeground(options: SweepOptions, foreground: ForegroundOptions): Promise<void> {
  const { jobs = DEFAULT_JOBS, quiet = false, verbose, otlp, cluster, inProcess } = foreground
  const screen = new Screen()
  screen.captureOutput()
  const say = (...lines: Line[]): void => screen.print(...(quiet ? [] : lines))

  if (otlp) await assertCanTrace()
  if (cluster) clusterOf(cluster)
  const sweep = await planSweep(options)
  const states = new Map<string, SweepRunState>()
  for (const member of sweep.members) states.set(member.plan.id, await sweepRunStateOf(member))
  const all = (): SweepRunState[] => [...states.values()]
  assertSameSweep(sweep.name, all())
  if (!foreground.keepResults) assertSameCode(sweep.name, all())
  const unfinished = all().filter(canResume)
  if (unfinished.length > 0) await assertStillCapped(sweep, all())
  if (inProcess) assertCanShareProcess(sweep, unfinished, inProcess)
  const usedUsd = await countTowardsCap(sweep, all())
  say(...openingLines(sweep, all(), await maxSpendOf(unfinished), usedUsd))
  screen.print(...codeWarnings(all()), ...envelopeWarnings(sweep, unfinished), ...strayWarnings(sweep))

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
  const lostSpans: Promise<string | undefined>[] = []
  const run = (): Promise<void> => {
    if (cluster)
      return sweepOnCluster(sweep, unfinished, { confirm: remoteOptions({}).confirm, ...cluster, ...listeners })
    const onSpansLost = (warning: string): unknown => lostSpans.push(Promise.resolve(warning))
    const local = { jobs, verbose, otlp, onSpansLost, kill, ...listeners }
    if (!inProcess) return sweepLocally(sweep, unfinished, local)
    kill.addEventListener('abort', () => {
      process.exitCode = signalCodeOf(signal)
      exitNow()
    })
    return shareProcess(screen, sweep.settings.workspace, (guards) => {
      const hostOptions = (): HostOptions => ({ ...guards.hostOptions(), onLastSpans: (sent) => lostSpans.push(sent) })
      return sweepLocally(sweep, unfinished, { ...local, inProcess: { ...inProcess, hostOptions } })
    })
  }
  await run().finally(() => screen.setFooter([]))

  screen.print(...closingLines(sweep, all(), quiet))
  printJson(all().map(resultOf))
  process.exitCode = signal.aborted ? signalCodeOf(signal) : exitCodeOf(all())
  // Every run meets the same collector, so each warning is given once.
  for (const warning of new Set(await Promise.all(lostSpans))) {
    if (warning !== undefined) screen.print(paint('yellow', `! warning: ${warning}`))
  }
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
