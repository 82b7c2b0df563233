import { NO_SPEND, roundUsd, type Charge } from './spend.js'
import { count, dollars, plural } from '../formats/numbers.js'

/** Formats the non-zero parts of a spend. */
export function formatSpend(spend: Charge): string {
  const { rounds, tool_calls, input_tokens, output_tokens, usd } = spend
  const counted = (number: number, noun: string): string[] => (number > 0 ? [plural(number, noun)] : [])
  const hasTokens = rounds + input_tokens + output_tokens > 0
  return [
    ...counted(rounds, 'round'),
    ...counted(tool_calls, 'call'),
    ...(hasTokens ? [tokens(spend)] : []),
    ...(usd === null || (usd > 0 && !hasTokens) ? [dollars(usd)] : []),
  ].join(', ')
}

/** Formats tokens and cost. Reservations of calls that were cut off are shown separately from reported usage. */
export function tokens({ input_tokens, output_tokens, usd, unconfirmed }: Charge): string {
  if (!unconfirmed) return `${count(input_tokens)} in, ${count(output_tokens)} out${usd ? `, ${dollars(usd)}` : ''}`
  const reported = {
    ...NO_SPEND,
    input_tokens: input_tokens - unconfirmed.input_tokens,
    output_tokens: output_tokens - unconfirmed.output_tokens,
    usd: usd && roundUsd(usd - (unconfirmed.usd ?? 0)),
  }
  const unconfirmedText = `unconfirmed ${tokens(unconfirmed)}`
  return reported.input_tokens + reported.output_tokens > 0
    ? `${tokens(reported)} + ${unconfirmedText}`
    : unconfirmedText
}

/** A note to show next to a total: how much of it was reserved for calls that were cut off. */
export function unconfirmedNote({ unconfirmed }: Partial<Charge>): string | undefined {
  if (!unconfirmed) return undefined
  const calls = unconfirmed.rounds === 1 ? 'a call that was' : `${count(unconfirmed.rounds)} calls that were`
  return `of which unconfirmed: ${tokens(unconfirmed)}, reserved for ${calls} cut off`
}
