export const MINUTE_MS = 60_000
export const HOUR_MS = 3_600_000

/** What this long costs. Lambda bills each minute begun, and this rounds up to a cent. */
export function costOf(usdPerHour: number, milliseconds: number): number {
  const minutes = Math.ceil(Math.max(milliseconds, 0) / MINUTE_MS)
  return Math.ceil((Math.round(usdPerHour * 100) * minutes) / 60) / 100
}

export function money(usd: number): string {
  return `$${usd.toFixed(2)}`
}
