import { codeOf, Refusal } from '../../errors.js'
import type { JournalRecord } from '../../run/index.js'
import { assertKnownOptions, type RemoteOptions } from '../options.js'
import { Host } from '../rpc/index.js'
import { findTarget } from '../targets.js'
import type { HostingOptions } from './deliver.js'
import { fetchRun, isHostLost, withoutAdvice } from './fetch.js'
import { recordsFrom } from './follow.js'
import { handOff } from './handoff.js'
import { RESUME_OPTIONS } from './known-options.js'
import { readKnownRun, targetOf, type KnownRun, type RemoteLocation } from './known-run.js'
import { launch, secondsOf, type LaunchOptions } from './launch.js'
import type { RemoteStatus } from './status.js'

interface RemoteResumeOptions extends RemoteOptions, LaunchOptions, HostingOptions {
  /** Another target to resume on. Default: the one that has the run. */
  target?: string
  /** Why the envelope is changed, or why the run is taken from a host that cannot release it. */
  override?: string
}

/** Resumes a run that has stopped on a host, there or on another one. Resolves once it is running. */
export async function resumeRemote(run?: string, options: RemoteResumeOptions = {}): Promise<RemoteStatus> {
  assertKnownOptions('resumeRemote', options, { ...RESUME_OPTIONS, target: true })
  const known = await readKnownRun(run, options.dir)
  const { id, remote } = known
  const { target = remote?.target } = options
  if (target === undefined) {
    throw new Refusal(
      'not_remote',
      `run ${id} is on this machine. Continue with "resume ${id}", or give --target NAME.`,
    )
  }
  secondsOf(options)
  if (target !== remote?.target) findTarget(target)

  if (remote?.target === target) {
    try {
      return await resumeThere(known, remote, options)
    } catch (error) {
      // The target may have been wiped, or its name given to a new machine.
      if (codeOf(error) !== 'run_lost' || options.target === undefined || !options.override) throw error
    }
  }
  const fetched = remote && (await fetchBack(id, remote, options))
  if (fetched?.status === 'completed') return fetched
  if (fetched) options.onNote?.(`Run ${id} is on this machine, and stays here if it cannot be handed to ${target}.`)
  return handOff({ ...options, run: id, target })
}

function resumeThere(known: KnownRun, remote: RemoteLocation, options: RemoteResumeOptions): Promise<RemoteStatus> {
  if (options.setup !== undefined || options.mirror !== undefined) {
    const advice = `Fetch run ${known.id} and hand it off again, or give another --target.`
    throw new Refusal('usage', `--setup and --mirror take effect only when a run moves. ${advice}`)
  }
  return Host.withConnection(targetOf(remote), options, async (host) => {
    // The copy here may not know which model the run has by now, and so which key it needs.
    const records: JournalRecord[] = []
    for await (const record of recordsFrom(host, remote, false)) records.push(record)
    return launch(host, { ...known, records }, remote, options)
  })
}

async function fetchBack(id: string, remote: RemoteLocation, options: RemoteResumeOptions): Promise<RemoteStatus> {
  // A reason for changing the envelope is not permission to repeat work.
  const override = options.envelope === undefined ? options.override : undefined
  const fetched = await fetchRun(id, { ...options, override }).catch((error: unknown) => {
    if (override || !isHostLost(error)) throw error
    const how = options.envelope === undefined ? '--override REASON' : `"remote fetch ${id} --override REASON" first`
    throw new Refusal(
      'override_needed',
      `${remote.target} cannot hand run ${id} over: ${withoutAdvice(error)}\nIf it is lost, ` +
        `continue from the last copy with ${how}. Steps and spend since that copy may then happen again.`,
    )
  })
  if (fetched.target === null) return fetched
  throw new Refusal('locked', `run ${id} is still running on ${remote.target}. Stop it first with "remote kill ${id}".`)
}
