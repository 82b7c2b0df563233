import { Refusal } from '../errors.js'
import type { Box } from './box/client.js'
import type { Replies } from './box/protocol.js'
import type { Checkout } from './checkouts.js'
import type { Departure } from './departure.js'
import type { RemoteOptions } from './options.js'

/** What a run needs of a disk before it has written anything of its own. */
const SPARE_BYTES = 50e6

/** Refuses a box that cannot run this run, and gives what it has said of itself. */
export async function preflight(
  box: Box,
  departure: Departure,
  { needGpu = false, onNote }: RemoteOptions & { needGpu?: boolean },
): Promise<Replies['preflight']> {
  const { name, slurm } = box.target
  if (slurm && needGpu && !slurm.gpus && !slurm.sbatch?.some((option) => option.includes('gpu'))) {
    throw new Refusal('no_gpu', `jobs on ${name} ask for no GPU. Add the target again, with --gpus.`)
  }
  const projects = [...new Set(checkoutsOf(departure).map(({ project }) => project))]
  const found = await box.call('preflight', { root: box.root, projects, needsGpu: needGpu && !slurm, slurm })
  if (!found.git.ok) throw new Refusal('unfit_box', `${name} has no git that works. Install it there.`)
  if (found.gpu?.ok === false) throw new Refusal('no_gpu', `${name} has no GPU to be seen: ${found.gpu.detail}.`)
  if (found.gpu) onNote?.(`${name} has ${found.gpu.detail}.`)

  const { mode } = departure.settings.envelope.sandbox ?? {}
  if (found.sandbox.ok || mode === 'off') return found
  const lack = `${name} has no sandbox: ${found.sandbox.detail}.`
  if (mode === 'required' || (mode === undefined && usesSandbox(departure))) {
    throw new Refusal(
      'no_sandbox',
      `${lack} To run without one, set "sandbox": { "mode": "preferred" } in the envelope.`,
    )
  }
  onNote?.(`${lack} A command that asks for one will ${mode === 'preferred' ? 'run without' : 'stop the run'}.`)
  return found
}

/** A parcel's artifacts are on the box twice for a moment, and its bundles are copied into a repository. */
export async function assertRoom(
  box: Box,
  departure: Departure,
  parcelBytes: number,
  freeBytes: number,
): Promise<void> {
  const sizes = await Promise.all(checkoutsOf(departure).map(({ repository, code }) => repository.sizeOf(code.files)))
  const needed = sizes.reduce((sum, size) => sum + size, 2 * parcelBytes + SPARE_BYTES)
  if (needed <= freeBytes) return
  const megabytes = (bytes: number): string => `${Math.round(bytes / 1e6)} MB`
  throw new Refusal(
    'no_space',
    `${box.target.name} has ${megabytes(freeBytes)} free in ${box.root}, and the run needs ${megabytes(needed)} to ` +
      'begin. Free some, or add the target with another --root.',
  )
}

function checkoutsOf({ workspace, flow }: Departure): Checkout[] {
  return flow ? [workspace, flow] : [workspace]
}

/** Whether a flow's own code asks for a sandbox is known only once it has. */
function usesSandbox({ settings, records }: Departure): boolean {
  return (
    settings.envelope.allowed_tools.includes('shell.exec') || records.some(({ sandbox }) => sandbox === 'bubblewrap')
  )
}
