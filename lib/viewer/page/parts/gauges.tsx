import type { VNode } from 'preact'
import { count, dollars, duration } from '../../../formats/numbers.js'
import type { Limits, RunSpend } from '../../api-types.js'
import type { ListedRun } from '../../list-types.js'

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

/** The cap that stopped a run, or else the one of which it has used most. A cap of 0 that holds is not in its way. */
export function nearestGauge({ spend, step_count, caps = {}, breached }: ListedRun): GaugeData | undefined {
  const nearness = ({ cap, share = 0 }: GaugeData): number => {
    if (cap === breached) return 2
    return caps[cap] === 0 && share === 0 ? -1 : share
  }
  const capped = gaugesOf({ ...spend, steps: step_count }, caps).filter(({ limit }) => limit !== undefined)
  return capped.sort((a, b) => nearness(b) - nearness(a))[0]
}

export function Gauge({ gauge, isBreached }: { gauge: GaugeData; isBreached?: boolean }): VNode {
  const { label, used, limit, share, unconfirmed } = gauge
  const tone = isBreached ? 'bad' : toneOfShare(share ?? 0)
  return (
    <div class={`gauge ${tone}`}>
      <span class="label">{label}</span>
      <span class="figures">
        <b>{used}</b> {limit === undefined ? '· no cap' : `/ ${limit}`}
      </span>
      {share === undefined ? (
        <span class="meter uncapped" />
      ) : (
        <Meter label={label} share={share} text={`${used} of ${limit}`} />
      )}
      {unconfirmed && (
        <span class="label" title="Reserved for calls that were cut off or have not ended. The provider may bill less.">
          {unconfirmed} unconfirmed
        </span>
      )}
    </div>
  )
}

export function Meter({ label, share, text }: { label: string; share: number; text: string }): VNode {
  return (
    <span class="meter" role="meter" aria-label={label} aria-valuenow={Math.round(share * 100)} aria-valuetext={text}>
      <span style={{ width: share === 0 ? '0' : `max(3px, ${share * 100}%)` }} />
    </span>
  )
}

export function toneOfShare(share: number): string {
  return share >= WARNING_SHARE ? 'attention' : 'live'
}
