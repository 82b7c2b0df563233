import { addSpend, NO_SPEND, type Spend } from '../envelope.js'
import { worstCase } from '../providers/index.js'
import type { SweepRunState } from './run-state.js'

/** The most that these runs can still spend: what each has left of its own envelope. */
export async function maxSpendOf(states: readonly SweepRunState[]): Promise<Spend> {
  const ceilings = new Map<string, number | null>()
  let total: Spend = NO_SPEND
  for (const { settings, spend = NO_SPEND } of states) {
    const { envelope, envelope_id, model } = settings
    const key = `${envelope_id} ${model}`
    if (!ceilings.has(key)) ceilings.set(key, (await worstCase(model === null ? [] : [model], envelope)).usd)
    const ceiling = envelope.max_rounds === 0 ? 0 : (ceilings.get(key) ?? null)
    const left = (cap: number, spent: number | null): number => Math.max(0, cap - (spent ?? 0))
    total = addSpend(total, {
      rounds: left(envelope.max_rounds, spend.rounds),
      tool_calls: left(envelope.max_tool_calls, spend.tool_calls),
      input_tokens: left(envelope.max_input_tokens, spend.input_tokens),
      output_tokens: left(envelope.max_output_tokens, spend.output_tokens),
      usd: ceiling === null ? null : left(ceiling, spend.usd),
    })
  }
  return total
}
