import { codeOf, Refusal } from '../errors.js'
import type { JournalRecord } from '../run/index.js'
import { machineOf, readKnown, type Away, type Known } from './away.js'
import { Box } from './box/client.js'
import type { Terms } from './deliver.js'
import { fetchRun } from './fetch.js'
import { recordsFrom } from './follow.js'
import { handOff } from './hand-off.js'
import { assertKnown, GOING_ON } from './known-options.js'
import { launch, secondsOf, type Launching } from './launch.js'
import type { RemoteOptions } from './options.js'
import { isLoss, withoutAdvice } from './rescue.js'
import type { RemoteStatus } from './status.js'
import { findTarget } from './targets.js'

export interface RemoteResumeOptions extends RemoteOptions, Launching, Terms {
  /** Another machine to go on with. Default: the one that has the run. */
  target?: string
  /** Why the envelope is changed, or why the run is taken from a machine that cannot hand it over. */
  override?: string
}

/** Goes on with a run that has stopped on another machine, there or on a third. Resolves once it is running. */
export async function resumeRemote(run?: string, options: RemoteResumeOptions = {}): Promise<RemoteStatus> {
  assertKnown('resumeRemote', options, { ...GOING_ON, target: true })
  const known = await readKnown(run, options.dir)
  const { id, away } = known
  const { target = away?.target } = options
  if (target === undefined) {
    throw new Refusal('not_remote', `run ${id} is on this machine. Go on with "resume ${id}", or give --target NAME.`)
  }
  secondsOf(options)
  if (target !== away?.target) findTarget(target)

  if (away?.target === target) {
    try {
      return await resumeThere(known, away, options)
    } catch (error) {
      // The target may have been wiped, or its name given to a new machine.
      if (codeOf(error) !== 'run_lost' || options.target === undefined || !options.override) throw error
    }
  }
  const fetched = away && (await takeBack(id, away, options))
  if (fetched?.status === 'completed') return fetched
  if (fetched) options.onNote?.(`Run ${id} is on this machine, and stays here if it cannot be handed to ${target}.`)
  return handOff({ ...options, run: id, target })
}

function resumeThere(known: Known, away: Away, options: RemoteResumeOptions): Promise<RemoteStatus> {
  if (options.setup !== undefined || options.mirror !== undefined) {
    const advice = `Fetch run ${known.id} and hand it off again, or give another --target.`
    throw new Refusal('usage', `--setup and --mirror take effect only when a run moves. ${advice}`)
  }
  return Box.visit(machineOf(away), options, async (box) => {
    // The copy here may not know which model the run has by now, and so which key it needs.
    const records: JournalRecord[] = []
    for await (const record of recordsFrom(box, away, false)) records.push(record)
    return launch(box, { ...known, records }, away, options)
  })
}

async function takeBack(id: string, away: Away, options: RemoteResumeOptions): Promise<RemoteStatus> {
  // A reason for changing the envelope is no leave to repeat work.
  const override = options.envelope === undefined ? options.override : undefined
  const fetched = await fetchRun(id, { ...options, override }).catch((error: unknown) => {
    if (override || !isLoss(error)) throw error
    const how = options.envelope === undefined ? '--override REASON' : `"remote fetch ${id} --override REASON" first`
    throw new Refusal(
      'override_needed',
      `${away.target} cannot hand run ${id} over: ${withoutAdvice(error)}\nIf it is lost, go ` +
        `on from the last copy with ${how}. Steps and spend since that copy may then happen again.`,
    )
  })
  if (fetched.target === null) return fetched
  throw new Refusal('locked', `run ${id} is still running on ${away.target}. Stop it first with "remote kill ${id}".`)
}
