/** What a step or a run has used. `usd` is null once any call had no known price. */
export interface Spend {
  rounds: number
  tool_calls: number
  input_tokens: number
  output_tokens: number
  usd: number | null
}

/** A spend as it is charged to a run. */
export interface Charge extends Spend {
  /** The part that was reserved for model calls which were cut off. The provider may have billed less, or nothing. */
  unconfirmed?: Spend
}

export const NO_SPEND: Readonly<Spend> = Object.freeze({
  rounds: 0,
  tool_calls: 0,
  input_tokens: 0,
  output_tokens: 0,
  usd: 0,
})

/** The sum. One unknown cost makes the whole cost unknown. */
export function addSpend(total: Charge, more: Partial<Charge>): Charge {
  const sum: Charge = {
    rounds: total.rounds + (more.rounds ?? 0),
    tool_calls: total.tool_calls + (more.tool_calls ?? 0),
    input_tokens: total.input_tokens + (more.input_tokens ?? 0),
    output_tokens: total.output_tokens + (more.output_tokens ?? 0),
    usd: total.usd === null || more.usd === null ? null : roundUsd(total.usd + (more.usd ?? 0)),
  }
  if (total.unconfirmed || more.unconfirmed)
    sum.unconfirmed = addSpend(total.unconfirmed ?? NO_SPEND, more.unconfirmed ?? {})
  return sum
}

/** What `addSpend` takes to subtract a spend. An unknown cost stays unknown. */
export function negated({ rounds, tool_calls, input_tokens, output_tokens, usd }: Spend): Spend {
  return {
    rounds: -rounds,
    tool_calls: -tool_calls,
    input_tokens: -input_tokens,
    output_tokens: -output_tokens,
    usd: usd && -usd,
  }
}

/** The larger figure for each measure. */
export function maxSpend(a: Spend, b: Partial<Spend>): Spend {
  return {
    rounds: Math.max(a.rounds, b.rounds ?? 0),
    tool_calls: Math.max(a.tool_calls, b.tool_calls ?? 0),
    input_tokens: Math.max(a.input_tokens, b.input_tokens ?? 0),
    output_tokens: Math.max(a.output_tokens, b.output_tokens ?? 0),
    usd: a.usd === null || b.usd === null ? null : Math.max(a.usd, b.usd ?? 0),
  }
}

/** The charge for a reservation that was never settled. Only a model call's can be more than was really used. */
export function unconfirmed(reserved: Spend): Charge {
  return reserved.rounds > 0 ? { ...reserved, unconfirmed: reserved } : reserved
}

/** Rounds off floating-point error, so that a sum does not depend on its order. */
export function roundUsd(usd: number): number {
  return Math.round(usd * 1e12) / 1e12
}
