import { messageOf, Refusal } from '../errors.js'
import { count } from '../formats/numbers.js'
import {
  hasJournal,
  loadRun,
  locatedSettings,
  ownerElsewhere,
  runFolder,
  settingsOnly,
  type RunSpend,
  type Settings,
  type Status,
  type Waiting,
} from '../run/index.js'
import { capIn } from './capped-envelope.js'
import type { Member } from './plan.js'

/** The state of one of a sweep's runs, from its journal. */
export interface SweepRunState {
  member: Member
  /** A `pending` run has no journal yet. */
  status: Status | 'pending' | 'queued' | 'damaged'
  settings: Settings
  output?: unknown
  reason?: string
  waiting?: Waiting[]
  spend?: RunSpend
  /** Whether it was the sweep's own cap that aborted it. */
  hasHitCap?: boolean
  /** The machine that has it, if it is `remote`. */
  target?: string
  /** Whether the flow is the one that the run began with. A run that recorded no digest cannot say. */
  code?: 'same' | 'changed' | 'unknown'
}

export function folderOf({ plan }: Member): string {
  return runFolder(plan.settings.dir, plan.id)
}

export async function sweepRunStateOf(member: Member): Promise<SweepRunState> {
  const folder = folderOf(member)
  const { settings } = member.plan
  if (!hasJournal(folder)) return { member, settings, status: 'pending' }
  try {
    const loaded = await loadRun(folder)
    const { status, header, history, records, read } = loaded
    const end = status === 'remote' ? undefined : history.end
    return {
      member,
      status,
      settings: settingsOnly(locatedSettings(loaded)),
      output: read(end?.output),
      reason: end?.reason,
      waiting: end?.waiting,
      spend: history.spend,
      hasHitCap:
        status === 'aborted' &&
        end?.breach?.cap === 'shared_budget' &&
        capIn(loaded.settings.envelope, member.plan.sweep) !== undefined,
      target: ownerElsewhere(records, folder)?.target ?? undefined,
      code:
        header.flow_digest === undefined
          ? 'unknown'
          : header.flow_digest === member.plan.flowDigest
            ? 'same'
            : 'changed',
    }
  } catch (error) {
    if (!(error instanceof Refusal)) throw error
    return { member, settings, status: 'damaged', reason: messageOf(error) }
  }
}

/** The version of the flow that a run must find. A person may have resumed it with another file, which it then keeps. */
export function expectedDigestOf({ member: { plan }, settings }: SweepRunState): string | undefined {
  return settings.flow === plan.settings.flow ? plan.flowDigest : undefined
}

/** Whether a sweep resumes a run. One that its envelope aborted, or that is waiting, needs a person's decision first. */
export function canResume({ status, hasHitCap = false }: SweepRunState): boolean {
  return hasHitCap || !['completed', 'cancelled', 'aborted', 'waiting', 'damaged'].includes(status)
}

/** Refuses a sweep whose results came from another flow or model. */
export function assertSameSweep(name: string, states: readonly SweepRunState[]): void {
  for (const what of ['flow', 'model'] as const) {
    const begun = states.filter(({ spend }) => spend)
    const [first] = begun
    // A person may have resumed some of the runs with another model.
    if (!first || begun.some(({ settings, member }) => settings[what] === member.plan.settings[what])) continue
    throw new Refusal(
      'other_sweep',
      `sweep ${name} has run with the ${what} ${first.settings[what] ?? 'left out'}. Continue with that one, or start ` +
        'a new sweep with --id NAME.',
    )
  }
}

/** Refuses a sweep whose runs began with an earlier version of the flow. */
export function assertSameCode(name: string, states: readonly SweepRunState[]): void {
  const changed = states.filter(({ code }) => code === 'changed').length
  if (changed === 0) return
  throw new Refusal(
    'flow_changed',
    `the flow has been edited since ${count(changed)} of the runs of sweep ${name} began. To run every input with ` +
      'the new code, start a new sweep with --id NAME. To keep what they have done and continue, add --keep-results.',
  )
}
