/** What a step or a run has used. `usd` is null once any call had no known price. */
export interface Spend {
  rounds: number
  tool_calls: number
  input_tokens: number
  output_tokens: number
  usd: number | null
}

export const NO_SPEND: Readonly<Spend> = Object.freeze({
  rounds: 0,
  tool_calls: 0,
  input_tokens: 0,
  output_tokens: 0,
  usd: 0,
})

/** The sum. One unknown cost makes the whole cost unknown. */
export function addSpend(total: Spend, more: Partial<Spend>): Spend {
  return {
    rounds: total.rounds + (more.rounds ?? 0),
    tool_calls: total.tool_calls + (more.tool_calls ?? 0),
    input_tokens: total.input_tokens + (more.input_tokens ?? 0),
    output_tokens: total.output_tokens + (more.output_tokens ?? 0),
    usd: total.usd === null || more.usd === null ? null : roundUsd(total.usd + (more.usd ?? 0)),
  }
}

/** Drops the noise of binary fractions, so that a sum does not depend on its order. */
export function roundUsd(usd: number): number {
  return Math.round(usd * 1e12) / 1e12
}
