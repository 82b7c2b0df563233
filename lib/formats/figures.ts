import type { Spend } from '../envelope/spend.js'

/** The time since then, in its largest unit. */
export function age(since: string): string {
  const seconds = Math.max(0, (Date.now() - Date.parse(since)) / 1000)
  const units = [
    ['d', 86_400],
    ['h', 3600],
    ['min', 60],
  ] as const
  const [unit, size] = units.find(([, each]) => seconds >= each) ?? ['s', 1]
  return `${Math.floor(seconds / size)} ${unit}`
}

export function duration(seconds: number): string {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`
  if (seconds < 60) return `${seconds.toFixed(1)} s`
  const minutes = Math.floor(seconds / 60)
  return minutes < 60
    ? `${minutes} min ${Math.floor(seconds % 60)} s`
    : `${Math.floor(minutes / 60)} h ${minutes % 60} min`
}

export function dollars(usd: number | null): string {
  return usd === null ? 'cost unknown' : `$${usd.toFixed(usd > 0 && usd < 1 ? 4 : 2)}`
}

/** Digits in threes. `toLocaleString` would load locale data at every start. */
export function count(number: number): string {
  return String(number).replace(/\B(?=(\d{3})+$)/g, ',')
}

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
