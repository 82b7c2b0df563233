// Starts a run on the box that owns it. Its secrets are read from this process each time, and stored nowhere.
import path from 'node:path'
import { Refusal } from '../errors.js'
import { splitModelName, VENDORS } from '../providers/index.js'
import { settingsHistory, type JournalRecord, type Settings } from '../run/index.js'
import type { Away, Known } from './away.js'
import type { Box } from './box/client.js'
import type { Requests } from './box/protocol.js'
import { secondsAllowed } from './lambda/charges.js'
import { mirrorAccess } from './mirror/location.js'
import { revisionsOf, type Revising } from './revisions.js'
import { statusOn, type RemoteStatus } from './status.js'

const DEFAULT_HOURS = 72
const MOST_HOURS = 24 * 365

export interface Launching extends Revising {
  /** How long the watchdog lets the run go on, by the wall clock. Default: 72. */
  maxHours?: number
  /** Variables of this process that the run needs, besides its model's key. */
  env?: string[]
}

export async function launch(
  box: Box,
  known: Known,
  away: Away,
  options: Launching,
  onlyFirst = false,
): Promise<RemoteStatus> {
  const request = await startRequest(known, away, options, onlyFirst)
  return statusOn(away.target, known.id, await box.call('start', { ...request, slurm: box.target.slurm }))
}

export async function startRequest(
  { header, records, settings }: Known,
  { handoff, stay }: Away,
  options: Launching,
  onlyFirst: boolean,
): Promise<Requests['start']> {
  const onBox = (file: string): string =>
    path.resolve(path.dirname(handoff.flow), path.relative(path.dirname(settings.flow), file))
  const history = settingsHistory(header, records)
  const revisions = await revisionsOf(options, settings, onBox)
  const models = [revisions.model ?? history.at(-1)?.model, ...modelsOfAgents(history, records)]
  return {
    ...stay.address,
    seconds: await secondsAllowed(handoff, secondsOf(options)),
    revisions,
    mirror: handoff.mirror === undefined ? undefined : mirrorAccess(handoff.mirror),
    env: { ...keysOf(models), ...variablesOf([...(handoff.env ?? []), ...(options.env ?? [])]) },
    onlyFirst,
  }
}

export function secondsOf({ maxHours = DEFAULT_HOURS }: Launching): number {
  if (maxHours > 0 && maxHours <= MOST_HOURS) return maxHours * 3600
  throw new Refusal('usage', `--max-hours is ${maxHours}. Give a number above 0, and at most ${MOST_HOURS}.`)
}

/** The values of these variables, each of which must be set. */
export function variablesOf(names: readonly string[] = []): Record<string, string> {
  const valueOf = (name: string): string => {
    if (!/^[A-Za-z_]\w*$/.test(name)) {
      // What was given in place of a name may be a secret.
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
