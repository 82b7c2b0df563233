import { randomBytes } from 'node:crypto'
import { messageOf, Refusal } from '../errors.js'
import { count } from '../formats/numbers.js'
import { realPath } from '../paths.js'
import { assertFlowIs, loadFlow, resumeRun, type CommonOptions, type HostOptions } from '../run/index.js'
import type { Sweep } from './plan.js'
import { expectedDigestOf, type SweepRunState } from './run-state.js'

/** How a sweep runs its runs in its own process. */
export interface InProcessOptions {
  /** A limit for the runs' own model, over all of them. */
  requestsPerMinute?: number
  /** What the process adds to each run. */
  hostOptions(): HostOptions
}

/** Refuses what one process cannot do for these runs. */
export function assertCanShareProcess(
  { name, settings }: Sweep,
  states: readonly SweepRunState[],
  { requestsPerMinute }: Pick<InProcessOptions, 'requestsPerMinute'>,
): void {
  if (requestsPerMinute !== undefined && settings.model === null) {
    const advice = "Give --model, or set requestsPerMinute on the flow's own model."
    throw new Refusal('no_model', `--requests-per-minute limits the sweep's model, and it has none. ${advice}`)
  }
  // A process has one current folder, so such a run's relative paths would lead into the wrong workspace.
  const shared = realPath(settings.workspace)
  const { length } = states.filter((each) => each.status !== 'remote' && realPath(each.settings.workspace) !== shared)
  if (length === 0) return
  throw new Refusal(
    'other_workspace',
    `${count(length)} of the unfinished runs of sweep ${name} began in another workspace, so they cannot share this ` +
      'process. Continue without --in-process, or start a new sweep with --id NAME.',
  )
}

/** Resumes a run in this process, until it stops. Returns what went wrong, if the journal cannot record it. */
export async function resumeInProcess(
  state: SweepRunState,
  inProcess: InProcessOptions,
  { signal, otlp }: Pick<CommonOptions, 'signal' | 'otlp'>,
): Promise<string | undefined> {
  const { flow, dir, model: name } = state.settings
  const { requestsPerMinute } = inProcess
  // With module variables of its own, a run neither sees another's nor depends on which runs went before it.
  const { main } = await loadFlow(flow, randomBytes(8).toString('hex'))
  const digest = expectedDigestOf(state)
  if (digest !== undefined) assertFlowIs(digest, flow)
  const model = name === null || requestsPerMinute === undefined ? undefined : { name, requestsPerMinute }
  const options = { id: state.member.plan.id, dir, model, signal, otlp }
  return resumeRun(main, options, inProcess.hostOptions()).then(() => undefined, messageOf)
}
