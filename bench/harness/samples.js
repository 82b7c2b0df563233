/** An entrant that has used this much time is not run again. */
const ALLOWANCE_SECONDS = 15

/** The figures that repeats of one measurement produced. */
export class Sample {
  constructor(values) {
    this.values = values.toSorted((a, b) => a - b)
  }

  get median() {
    const middle = (this.values.length - 1) / 2
    return (this.values[Math.floor(middle)] + this.values[Math.ceil(middle)]) / 2
  }
}

/**
 * Measures each entrant in turn, round after round, so that a slow spell of the machine falls on all of them alike.
 * Returns a function from an entrant, and the figure to take from each of its results, to a sample.
 */
export async function interleave(entrants, rounds, measure) {
  const tallies = new Map(entrants.map((entrant) => [entrant, { results: [], ms: 0 }]))
  for (let round = 0; round < rounds; round++) {
    for (const [entrant, tally] of tallies) {
      if (tally.ms > ALLOWANCE_SECONDS * 1000) continue
      const began = performance.now()
      tally.results.push(await measure(entrant))
      tally.ms += performance.now() - began
    }
  }
  return (entrant, figure = (result) => result) => new Sample(tallies.get(entrant).results.map(figure))
}
