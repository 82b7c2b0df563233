import { Refusal } from '../../errors.js'
import { schedulerOf, schedulerSettingsOf } from '../backends/index.js'
import type { HostFacts } from '../host/index.js'
import type { RemoteOptions } from '../options.js'
import type { Host } from '../rpc/index.js'
import type { Checkout } from './checkouts.js'
import type { HandoffPlan } from './handoff-plan.js'

/** The disk space that a run needs before it has written anything of its own. */
const SPARE_BYTES = 50e6

/** Refuses a host that cannot run this run, and returns what it has reported of itself. */
export async function preflight(
  host: Host,
  plan: HandoffPlan,
  { needGpu = false, onNote }: RemoteOptions & { needGpu?: boolean },
): Promise<HostFacts> {
  const { name } = host.target
  const scheduler = schedulerOf(host.target)
  if (needGpu) scheduler?.assertRequestsGpu(name)
  const projects = [...new Set(checkoutsOf(plan).map(({ project }) => project))]
  const found = await host.call('preflight', {
    root: host.root,
    projects,
    needsGpu: needGpu && !scheduler,
    ...schedulerSettingsOf(host.target),
  })
  if (!found.git.ok) throw new Refusal('unfit_box', `${name} has no git that works. Install it there.`)
  if (found.gpu?.ok === false) throw new Refusal('no_gpu', `${name} has no GPU to be seen: ${found.gpu.detail}.`)
  if (found.gpu) onNote?.(`${name} has ${found.gpu.detail}.`)

  const { mode } = plan.settings.envelope.sandbox ?? {}
  if (found.sandbox.ok || mode === 'off') return found
  const lack = `${name} has no sandbox: ${found.sandbox.detail}.`
  if (mode === 'required' || (mode === undefined && usesSandbox(plan))) {
    throw new Refusal(
      'no_sandbox',
      `${lack} To run without one, set "sandbox": { "mode": "preferred" } in the envelope.`,
    )
  }
  onNote?.(`${lack} A command that asks for one will ${mode === 'preferred' ? 'run without' : 'stop the run'}.`)
  return found
}

/** A payload's artifacts are on the host twice for a moment, and its bundles are copied into a repository. */
export async function assertRoom(
  host: Host,
  plan: HandoffPlan,
  payloadBytes: number,
  freeBytes: number,
): Promise<void> {
  const sizes = await Promise.all(checkoutsOf(plan).map(({ repository, code }) => repository.sizeOf(code.files)))
  const needed = sizes.reduce((sum, size) => sum + size, 2 * payloadBytes + SPARE_BYTES)
  if (needed <= freeBytes) return
  const megabytes = (bytes: number): string => `${Math.round(bytes / 1e6)} MB`
  throw new Refusal(
    'no_space',
    `${host.target.name} has ${megabytes(freeBytes)} free in ${host.root}, and the run needs ${megabytes(needed)} to ` +
      'begin. Free some, or add the target with another --root.',
  )
}

function checkoutsOf({ workspace, flow }: HandoffPlan): Checkout[] {
  return flow ? [workspace, flow] : [workspace]
}

/** Whether a flow's own code uses the sandbox is known only after it has done so. */
function usesSandbox({ settings, records }: HandoffPlan): boolean {
  return (
    settings.envelope.allowed_tools.includes('shell.exec') || records.some(({ sandbox }) => sandbox === 'bubblewrap')
  )
}
