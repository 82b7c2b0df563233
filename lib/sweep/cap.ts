// Holds a sweep to its total cap from one call to the next, in which the cap may have been added or changed.
import { roundUsd, type BudgetRecord } from '../envelope.js'
import { Refusal } from '../errors.js'
import { resumeRun, storeFor } from '../run/index.js'
import { budgetNameOf, capIn, withCap } from './capped-envelope.js'
import type { Member, Sweep } from './plan.js'
import { canResume, sweepRunStateOf, type SweepRunState } from './run-state.js'

/** Refuses to continue a capped sweep with no cap, since a forgotten flag must not lift it. */
export async function assertStillCapped(
  { name, settings, maxUsd }: Sweep,
  states: readonly SweepRunState[],
): Promise<void> {
  if (maxUsd !== undefined) return
  // The budget outlives runs that have been pruned.
  const last = await (await storeFor({ dir: settings.dir })).budget(budgetNameOf(name), 'all').last()
  const caps = [...states.map((each) => capIn(each.settings.envelope, name)), last?.max_usd].filter(
    (cap) => cap !== undefined,
  )
  if (caps.length === 0) return
  const highest = caps.reduce((a, b) => Math.max(a, b))
  throw new Refusal(
    'cap_needed',
    `sweep ${name} has run with --max-usd ${highest}. Give that again, or another amount.`,
  )
}

/** Charges the cap with whatever the runs have spent outside it, as before it was first given. Returns all that is used. */
export async function countTowardsCap(sweep: Sweep, states: readonly SweepRunState[]): Promise<number | undefined> {
  const { name, settings, maxUsd } = sweep
  if (maxUsd === undefined) return undefined
  if (states.some(({ spend }) => spend?.usd === null)) {
    const advice = 'Leave it out, or start a new sweep with --id NAME.'
    throw new Refusal(
      'unknown_price',
      `--max-usd cannot be held, since the cost of sweep ${name} so far is unknown. ${advice}`,
    )
  }

  const budget = (await storeFor({ dir: settings.dir })).budget(budgetNameOf(name), 'all')
  const counted = usedByRun(await budget.read())
  for (const { member, spend } of states) {
    const { id: run } = member.plan
    const usd = roundUsd((spend?.usd ?? 0) - (counted.get(run) ?? 0))
    if (usd <= 0) continue
    await budget.append((last) => ({
      type: 'spend',
      name: budgetNameOf(name),
      period: 'all',
      max_usd: maxUsd,
      id: `earlier-${last?.seq ?? 0}`,
      run,
      step: '',
      owner: 'sweep',
      spent_usd: usd,
      reserved_usd: 0,
      total_spent_usd: roundUsd((last?.total_spent_usd ?? 0) + usd),
      total_reserved_usd: last?.total_reserved_usd ?? 0,
    }))
  }
  const last = await budget.last()
  return last ? roundUsd(last.total_spent_usd + last.total_reserved_usd) : 0
}

/**
 * Puts a run that began under another cap, or none, under the present one. It is a resume that stops before the flow is
 * called, so the journal records the change as it does any other to an envelope, whichever process then does the work.
 */
export async function applyCap({ name, maxUsd }: Sweep, member: Member): Promise<void> {
  if (maxUsd === undefined) return
  const state = await sweepRunStateOf(member)
  const { settings } = state
  if (!canResume(state) || capIn(settings.envelope, name) === maxUsd) return
  const { envelope } = await withCap(settings, name, maxUsd)
  const override = `its sweep's --max-usd is now ${maxUsd}`
  const signal = AbortSignal.abort(override)
  await resumeRun(undefined, { id: member.plan.id, dir: settings.dir, envelope, override, signal })
}

function usedByRun(records: readonly BudgetRecord[]): Map<string, number> {
  const latest = new Map(records.map((record) => [record.id, record]))
  const used = new Map<string, number>()
  for (const { run, spent_usd, reserved_usd } of latest.values()) {
    used.set(run, (used.get(run) ?? 0) + spent_usd + reserved_usd)
  }
  return used
}
