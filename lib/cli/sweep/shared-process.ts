import { codeOf, StepbookError } from '../../errors.js'
import { frameIfAny } from '../../run/index.js'
import { FlowGuards } from '../guards.js'
import { explain } from '../report.js'
import { paint, type Screen } from '../screen.js'

/**
 * Does a sweep's work in this process, with the workspace as the current folder. What one run does to the process, such
 * as an uncaught exception or an exit, does not end the others.
 */
export async function shareProcess(
  screen: Screen,
  workspace: string,
  work: (guards: FlowGuards) => Promise<void>,
): Promise<void> {
  const report = (error: unknown): void => {
    if (codeOf(error) !== 'process_exit') screen.print(...explain(error))
  }
  const guards = new FlowGuards({ onException: report, onRejection: report })
  refuseProcessWideCalls()
  const onEarlyExit = (code: number): void => {
    screen.setFooter([])
    screen.print(paint('red', 'The process exited in the middle of the sweep. Run the same command again.'))
    process.exitCode = code || 1
  }
  process.on('exit', onEarlyExit)

  const home = process.cwd()
  process.chdir(workspace)
  process.env.PWD = workspace
  try {
    await work(guards)
  } finally {
    process.off('exit', onEarlyExit)
    process.chdir(home)
  }
}

/** Only a flow's own calls are refused. */
function refuseProcessWideCalls(): void {
  const [exit, chdir] = [process.exit.bind(process), process.chdir.bind(process)]
  process.exit = (code) => {
    const run = frameIfAny()?.run
    if (!run) return exit(code ?? process.exitCode)
    const error = new StepbookError(
      'process_exit',
      `the flow called process.exit(${code ?? ''}). Return or throw instead.`,
    )
    run.stop({ status: 'failed', error })
    throw error
  }
  process.chdir = (folder) => {
    if (!frameIfAny()) return chdir(folder)
    const advice = 'Use an absolute path, or run the sweep without --in-process.'
    throw new StepbookError('process_chdir', `process.chdir() would move every run of the sweep. ${advice}`)
  }
}
