import vm from 'node:vm'
import { codeOf, StepbookError } from '../../errors.js'

const LIMIT_MS = 1000

/** Runs a pattern match, and throws if it takes more than a second. */
type TimedMatch = <Result>(what: string, work: () => Result) => Result

/** A regular expression can backtrack indefinitely, and no timer or signal interrupts it. A `vm` timeout does. */
export function matchingWithTimeout(): TimedMatch {
  const context = vm.createContext()
  const script = new vm.Script('work()')
  return <Result>(what: string, work: () => Result): Result => {
    let done: { result: Result } | undefined
    context.work = () => (done = { result: work() })
    try {
      script.runInContext(context, { timeout: LIMIT_MS })
    } catch (error) {
      if (codeOf(error) !== 'ERR_SCRIPT_EXECUTION_TIMEOUT') throw error
    }
    if (done) return done.result
    throw new StepbookError(
      'slow_pattern',
      `${what} takes too long to match. Simplify it: avoid repeats within repeats.`,
    )
  }
}
