import type { Flow } from '../loader/index.js'
import { storeFor } from '../store/index.js'
import type { RunResult } from './drive.js'
import { openRun, snapshotsOf } from './open-run.js'
import { optionsCheck, type HostOptions, type RunOptions } from './options.js'
import { headerOf, planRun } from './plan.js'

const checkRunOptions = optionsCheck('runFlow')

/**
 * Runs a flow under an envelope, and resolves with how it ended, whether well or not. It throws a `StepbookError` only
 * if the run is refused or its journal cannot be written.
 */
export async function runFlow<Input, Output>(
  flow: Flow<Input, Output>,
  options: RunOptions<Partial<NoInfer<Input>> | NoInfer<Input>>,
): Promise<RunResult<Output>> {
  checkRunOptions(options)
  return (await startRun(flow, options)) as RunResult<Output>
}

/** `runFlow` for the command line and the testkit. With no flow, it runs the envelope's. */
export async function startRun(
  flow: Flow | undefined,
  options: Partial<RunOptions>,
  host: HostOptions = {},
): Promise<RunResult> {
  const plan = await planRun(flow, options, host)
  const { id, settings, models, code, input, warnings } = plan
  const snapshots = await snapshotsOf(settings, id)
  const store = storeFor(settings)

  return openRun({ store, id, isNew: true }, options, host, ({ history, values }) => {
    const header = headerOf(plan, values)
    const main = (): unknown => code.main(input && values.read(input))
    return { header, settings, earlierSettings: [], history, models, entries: [header, ...warnings], snapshots, main }
  })
}
