import { StepbookError } from '../errors.js'
import { WRAP_FLOW, type Flow } from '../run/index.js'
import type { ExecResult } from '../sandbox/index.js'
import { execStep } from '../steps/index.js'
import { passOn } from './screen.js'

/** The flow of `stepbook wrap`. The command has this process's input and output, as if it had been started directly. */
export function wrapFlow({ argv, sandbox }: { argv: string[]; sandbox: boolean }): Promise<ExecResult> {
  return execStep(
    'command',
    argv,
    { gateway: true, sandbox },
    { inheritsInput: true, onOutput: passOn, check: assertSucceeded },
  )
}
Object.defineProperty(wrapFlow, 'name', { value: WRAP_FLOW })

/** The flows that have no file, by the name that the journal has for them. */
export const BUILT_IN_FLOWS: ReadonlyMap<string, Flow> = new Map([[WRAP_FLOW, wrapFlow]])

/** The step itself must fail, or a resume would only replay its exit code. */
function assertSucceeded({ exitCode }: ExecResult): void {
  if (exitCode !== 0)
    throw Object.assign(new StepbookError('command_failed', `the command exited with ${exitCode}.`), { exitCode })
}
