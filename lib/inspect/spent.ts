import type { Spend } from '../envelope/spend.js'
import { count, dollars } from '../formats/figures.js'

/** The parts of a spend that are not nothing. */
export function brieflySpent(spend: Spend): string {
  const { rounds, tool_calls, usd } = spend
  const some = (number: number, noun: string): string[] =>
    number > 0 ? [`${count(number)} ${noun}${number > 1 ? 's' : ''}`] : []
  const unknown = usd === null ? [dollars(usd)] : []
  return [
    ...some(rounds, 'round'),
    ...some(tool_calls, 'call'),
    ...(rounds > 0 ? [tokens(spend)] : []),
    ...unknown,
  ].join(', ')
}

/** What one model call cost. */
export function tokens({ input_tokens, output_tokens, usd }: Spend): string {
  return `${count(input_tokens)} in, ${count(output_tokens)} out${usd ? `, ${dollars(usd)}` : ''}`
}
