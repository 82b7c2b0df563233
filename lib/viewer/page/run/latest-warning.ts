import type { RunView } from '../../api-types.js'

/** The latest warning with this code about a step, and its number among the run's warnings. */
export function latestWarning(
  { warnings, warning_count }: RunView,
  code: string,
  step: string,
): { number: number; message: string } | undefined {
  const index = warnings.findLastIndex((warning) => warning.code === code && warning.step === step)
  const warning = warnings[index]
  return warning && { number: warning_count - warnings.length + index, message: warning.message }
}
