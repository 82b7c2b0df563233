// Starts a run on the host that owns it. Its secrets are read from this process each time, and stored nowhere.
import path from 'node:path'
import { Refusal } from '../../errors.js'
import { splitModelName, VENDORS } from '../../providers/index.js'
import { settingsHistory, type JournalRecord, type Settings } from '../../run/index.js'
import { billingOf, schedulerSettingsOf } from '../backends/index.js'
import { mirrorAccess } from '../mirror/index.js'
import type { Host, Requests } from '../rpc/index.js'
import type { KnownRun, RemoteLocation } from './known-run.js'
import { revisionsOf, type RevisionOptions } from './revisions.js'
import { statusOn, type RemoteStatus } from './status.js'

const DEFAULT_HOURS = 72
const MAX_HOURS = 24 * 365

export interface LaunchOptions extends RevisionOptions {
  /** How long the watchdog lets the run continue, by the wall clock. Default: 72. */
  maxHours?: number
  /** Variables of this process that the run needs, besides its model's key. */
  env?: string[]
}

export async function launch(
  host: Host,
  known: KnownRun,
  remote: RemoteLocation,
  options: LaunchOptions,
  onlyFirst = false,
): Promise<RemoteStatus> {
  const request = await startRequest(known, remote, options, onlyFirst)
  return statusOn(
    remote.target,
    known.id,
    await host.call('start', { ...request, ...schedulerSettingsOf(host.target) }),
  )
}

export async function startRequest(
  { header, records, settings }: KnownRun,
  { handoff, runDir }: RemoteLocation,
  options: LaunchOptions,
  onlyFirst: boolean,
): Promise<Requests['start']> {
  const onHost = (file: string): string =>
    path.resolve(path.dirname(handoff.flow), path.relative(path.dirname(settings.flow), file))
  const history = settingsHistory(header, records)
  const revisions = await revisionsOf(options, settings, onHost)
  const models = [revisions.model ?? history.at(-1)?.model, ...modelsOfAgents(history, records)]
  return {
    ...runDir.address,
    seconds: await billingOf(handoff).secondsAllowed(handoff, secondsOf(options)),
    revisions,
    mirror: handoff.mirror === undefined ? undefined : mirrorAccess(handoff.mirror),
    env: { ...keysOf(models), ...variablesOf([...(handoff.env ?? []), ...(options.env ?? [])]) },
    onlyFirst,
  }
}

export function secondsOf({ maxHours = DEFAULT_HOURS }: LaunchOptions): number {
  if (maxHours > 0 && maxHours <= MAX_HOURS) return maxHours * 3600
  throw new Refusal('usage', `--max-hours is ${maxHours}. Give a number above 0, and at most ${MAX_HOURS}.`)
}

/** The values of these variables, each of which must be set. */
export function variablesOf(names: readonly string[] = []): Record<string, string> {
  const valueOf = (name: string): string => {
    if (!/^[A-Za-z_]\w*$/.test(name)) {
      // What was passed instead of a name may be a secret, so it is not quoted.
      throw new Refusal('usage', '--env takes only the name of a variable, whose value is read from this shell.')
    }
    const value = process.env[name]
    if (value !== undefined) return value
    throw new Refusal('missing_variable', `the run needs ${name} (--env), which is not set here. Export it.`)
  }
  return Object.fromEntries(names.map((name) => [name, valueOf(name)]))
}

/** Models that agents have named for themselves, as far as the journal shows. */
function modelsOfAgents(history: readonly Settings[], records: readonly JournalRecord[]): string[] {
  const own = new Set(history.map(({ model }) => model))
  return [...new Set(records.flatMap(({ model }) => (typeof model === 'string' && !own.has(model) ? model : [])))]
}

function keysOf(models: readonly (string | null | undefined)[]): Record<string, string> {
  const isSet = (name: string | undefined): name is string => Boolean(name && process.env[name]?.trim())
  const vendors = models.flatMap((model) => VENDORS.get(splitModelName(model ?? '').provider) ?? [])
  return variablesOf(
    vendors.flatMap((vendor) => [vendor.keyVariables.find(isSet), vendor.baseUrlVariable].filter(isSet)),
  )
}
