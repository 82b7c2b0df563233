// `score: { selfReported }`. The scripts write their own score, and it is taken on trust.
import { z } from '../../index.js'
import { contractOf, type Harness } from '../climb/harness.js'
import type { ClimbOptions, SelfReported } from '../climb/options.js'

const RESULT = 'eval_results.json'

export function selfReportedHarness(
  options: ClimbOptions,
  { selfReported, direction, range }: SelfReported,
): Harness<{ score: number }> {
  const number = range ? z.number().min(range[0]).max(range[1]) : z.number()
  const schema = z.object({ score: number.describe(`the ${selfReported} on the set that --split names`) })
  return {
    metric: selfReported,
    direction,
    perfect: range?.[direction === 'maximize' ? 1 : 0],
    secrets: [],
    result: RESULT,
    furnish: () => () => undefined,
    contractFor: ({ set }) => contractOf(options, set, { result: { file: RESULT, schema } }),
    score: ({ value }) => Promise.resolve({ ok: true, value }),
  }
}
