import vm from 'node:vm'
import { codeOf, StepbookError } from '../../errors.js'

const LIMIT_MS = 1000

/** Runs some matching, and throws if it takes more than a second. */
type Bounded = <Result>(what: string, work: () => Result) => Result

/** A regular expression can backtrack for years, and no timer or signal stops it. The timeout of a script does. */
export function boundedMatching(): Bounded {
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
