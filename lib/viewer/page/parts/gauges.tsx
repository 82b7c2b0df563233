import type { VNode } from 'preact'
import { count, dollars, duration } from '../../../formats/numbers.js'
import type { Limits, RunSpend } from '../../api-types.js'

const WARNING_SHARE = 0.8

export interface GaugeData {
  cap: keyof Limits
  label: string
  used: string
  limit?: string
  /** The fraction of the cap that is used, if there is a cap. */
  share?: number
  /** The part of `used` that was reserved for calls which were cut off. */
  unconfirmed?: string
}

/** A gauge for each cap. Cost and time have one even without a cap. */
export function gaugesOf(spend: Partial<RunSpend> & { steps?: number }, caps: Limits): GaugeData[] {
  const measures: [keyof Limits, string, number | null | undefined, (value: number) => string][] = [
    ['max_rounds', 'rounds', spend.rounds, count],
    ['max_tool_calls', 'tool calls', spend.tool_calls, count],
    ['max_input_tokens', 'input tokens', spend.input_tokens, count],
    ['max_output_tokens', 'output tokens', spend.output_tokens, count],
    ['max_steps', 'steps', caps.max_steps === undefined ? undefined : spend.steps, count],
    ['max_usd', 'cost', spend.usd, dollars],
    ['max_seconds', 'time', spend.seconds, duration],
  ]
  const { input_tokens, output_tokens, usd } = spend.unconfirmed ?? {}
  const unconfirmed: Limits = { max_input_tokens: input_tokens, max_output_tokens: output_tokens, max_usd: usd ?? 0 }
  return measures.flatMap(([cap, label, used, format]): GaugeData | [] => {
    const limit = caps[cap]
    if (used === undefined) return []
    if (used === null) return { cap, label, used: 'unknown' }
    const part = unconfirmed[cap]
    const gauge = { cap, label, used: format(used), unconfirmed: part ? format(part) : undefined }
    if (limit === undefined) return gauge
    return { ...gauge, limit: format(limit), share: used === 0 ? 0 : Math.min(1, used / limit) }
  })
}

export function Gauge({ gauge, isBreached }: { gauge: GaugeData; isBreached?: boolean }): VNode {
  const { label, used, limit, share, unconfirmed } = gauge
  const tone = isBreached ? 'bad' : (share ?? 0) >= WARNING_SHARE ? 'attention' : 'live'
  return (
    <div class={`gauge ${tone}`}>
      <span class="label">{label}</span>
      <span class="figures">
        <b>{used}</b> {limit === undefined ? '· no cap' : `/ ${limit}`}
      </span>
      {share === undefined ? (
        <span class="meter uncapped" />
      ) : (
        <span
          class="meter"
          role="meter"
          aria-label={label}
          aria-valuenow={Math.round(share * 100)}
          aria-valuetext={`${used} of ${limit}`}
        >
          <span style={{ width: share === 0 ? '0' : `max(3px, ${share * 100}%)` }} />
        </span>
      )}
      {unconfirmed && (
        <span class="label" title="Reserved for calls that were cut off or have not ended. The provider may bill less.">
          {unconfirmed} unconfirmed
        </span>
      )}
    </div>
  )
}
