// A sweep's total cap is a shared budget that is named for the sweep, in the envelope of each of its runs.
import { loadEnvelope, type Envelope } from '../envelope.js'
import { Refusal } from '../errors.js'
import type { Settings } from '../run/index.js'

export function budgetNameOf(sweep: string): string {
  return `sweep ${sweep}`
}

/** The cap that this sweep has put in an envelope, if it has. */
export function capIn({ shared_budget }: Envelope, sweep: string): number | undefined {
  return shared_budget?.name === budgetNameOf(sweep) ? shared_budget.max_usd : undefined
}

/** The same settings, under the sweep's cap. */
export async function withCap(settings: Settings, sweep: string, maxUsd: number): Promise<Settings> {
  const { shared_budget: own } = settings.envelope
  if (own && capIn(settings.envelope, sweep) === undefined) {
    throw new Refusal(
      'two_budgets',
      `the envelope has the shared budget "${own.name}", and a run can have only one. Remove that, or leave out --max-usd.`,
    )
  }
  const shared_budget = { name: budgetNameOf(sweep), max_usd: maxUsd }
  const { envelope, envelope_id } = await loadEnvelope({ ...settings.envelope, shared_budget })
  return { ...settings, envelope, envelope_id }
}
