import pRetry from 'p-retry'
import { codeOf } from '../../errors.js'
import type { Ending } from '../engine/index.js'
import type { Flow } from '../loader/index.js'
import { storeFor } from '../store/index.js'
import type { RunResult } from './drive.js'
import { openRun, snapshotsOf } from './open-run.js'
import { optionsCheck, type HostOptions, type RunOptions } from './options.js'
import { headerOf, planRun } from './plan.js'

const checkRunOptions = optionsCheck('runFlow')

const QUEUED: Ending = { status: 'waiting', reason: 'it is queued for a worker', waiting: [], isDue: true }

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

/** Checks and records a new run as `runFlow` would, and leaves it for a worker to run. Resolves with its id. */
export async function enqueueFlow<Input>(
  flow: Flow<Input>,
  options: Omit<
    RunOptions<Partial<NoInfer<Input>> | NoInfer<Input>>,
    'signal' | 'park' | 'otlp' | 'onRecord' | 'onDelta'
  >,
): Promise<string> {
  optionsCheck('enqueueFlow')(options)
  // Another caller is just recording a run with this id. Once it has, this one is refused with `run_exists`.
  const shouldRetry = ({ error }: { error: Error }): boolean => codeOf(error) === 'locked'
  return (await pRetry(() => startRun(flow, options, { enqueues: true }), { shouldRetry, retries: 7, minTimeout: 20 }))
    .id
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
  const store = await storeFor({ dir: settings.dir, store: options.store })

  return openRun({ store, id, isNew: true }, options, host, ({ history, values }) => {
    const header = headerOf(plan, values)
    const main = (): unknown => code.main(input && values.read(input))
    const entries = [header, ...warnings]
    const ending = host.enqueues ? QUEUED : undefined
    return { header, settings, earlierSettings: [], history, models, entries, snapshots, main, ending }
  })
}
