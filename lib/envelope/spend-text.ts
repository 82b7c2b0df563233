import { NO_SPEND, roundUsd, type Charge } from './spend.js'
import { count, dollars } from '../formats/figures.js'

/** The parts of a spend that are not nothing. */
export function brieflySpent(spend: Charge): string {
  const { rounds, tool_calls, usd } = spend
  const counted = (number: number, noun: string): string[] =>
    number > 0 ? [`${count(number)} ${noun}${number > 1 ? 's' : ''}`] : []
  const unknown = usd === null ? [dollars(usd)] : []
  return [
    ...counted(rounds, 'round'),
    ...counted(tool_calls, 'call'),
    ...(rounds > 0 ? [tokens(spend)] : []),
    ...unknown,
  ].join(', ')
}

/** What some model calls cost. The reservations of those that were cut off are shown apart from what was reported. */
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

/** For beside a total that counts against a cap: the part of it that calls which were cut off had reserved. */
export function unconfirmedNote({ unconfirmed }: Partial<Charge>): string | undefined {
  if (!unconfirmed) return undefined
  const calls = unconfirmed.rounds === 1 ? 'a call that was' : `${count(unconfirmed.rounds)} calls that were`
  return `of which unconfirmed: ${tokens(unconfirmed)}, reserved for ${calls} cut off`
}
