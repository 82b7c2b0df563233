import type { Harness } from '../climb/harness.js'
import type { ClimbOptions } from '../climb/options.js'
import { predictionsHarness } from './predictions.js'
import { scorerHarness } from './scorer.js'
import { selfReportedHarness } from './self-reported.js'

/** The harness for a climb's `score`. */
export function harnessFor(options: ClimbOptions): Harness {
  const { score } = options
  if ('evaluate' in score) return scorerHarness(options, score)
  return 'data' in score ? predictionsHarness(options, score) : selfReportedHarness(options, score)
}
