/** The time since then, in its largest unit. */
export function age(since: string): string {
  return inLargestUnit(Math.max(0, (Date.now() - Date.parse(since)) / 1000), Math.floor)
}

/** Such as `in 3 d`, or `due` for a time that has come. */
export function fromNow(time: string): string {
  const seconds = (Date.parse(time) - Date.now()) / 1000
  return seconds > 0 ? `in ${inLargestUnit(Math.ceil(seconds), Math.round)}` : 'due'
}

function inLargestUnit(seconds: number, round: (value: number) => number): string {
  const units = [
    ['d', 86_400],
    ['h', 3600],
    ['min', 60],
  ] as const
  const [unit, size] = units.find(([, each]) => seconds >= each) ?? ['s', 1]
  return `${round(seconds / size)} ${unit}`
}

/** Such as `250 ms`, `4.2 s` or `1 h 5 min`. */
export function duration(seconds: number): string {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`
  if (seconds < 60) return `${seconds.toFixed(1)} s`
  const minutes = Math.floor(seconds / 60)
  return minutes < 60
    ? `${minutes} min ${Math.floor(seconds % 60)} s`
    : `${Math.floor(minutes / 60)} h ${minutes % 60} min`
}

/** To the cent, and more finely below a dollar. */
export function dollars(usd: number | null): string {
  return usd === null ? 'cost unknown' : `$${usd.toFixed(usd > 0 && usd < 1 ? 4 : 2)}`
}

/** Adds thousands separators. `toLocaleString` would load locale data at every start. */
export function count(number: number): string {
  return String(number).replace(/\B(?=(\d{3})+$)/g, ',')
}

/** Such as `1 run` or `2,000 runs`. */
export function plural(number: number, noun: string): string {
  return `${count(number)} ${noun}${number === 1 ? '' : 's'}`
}
