import { codeOf, messageOf, Refusal } from '../errors.js'
import { commitsOf } from '../git/index.js'
import { knownFrom, readKnown, type Away, type Known } from '../remote/away.js'
import { Box } from '../remote/box/client.js'
import type { Replies } from '../remote/box/protocol.js'
import type { Dirty } from '../remote/checkouts.js'
import { deliver, withEarlierTerms } from '../remote/deliver.js'
import { departing, departingAs, type Departure } from '../remote/departure.js'
import { fetchFrom } from '../remote/fetch.js'
import { pauseBeforeCalling } from '../remote/follow.js'
import { secondsOf, startRequest, variablesOf } from '../remote/launch.js'
import type { RemoteOptions } from '../remote/options.js'
import { preflight } from '../remote/preflight.js'
import type { SlurmSettings } from '../remote/slurm/settings.js'
import { statusOn } from '../remote/status.js'
import { findTarget, type Target } from '../remote/targets.js'
import { LockedJournal } from '../run/index.js'
import type { SweepListeners } from './local.js'
import type { Member, Sweep } from './plan.js'
import { folderOf, standingOf, type Standing } from './standing.js'

/** Where a sweep is to run, and on what terms. */
export interface ClusterTerms {
  target: string
  dirty?: Dirty
  setup?: string
  env?: string[]
  maxHours?: number
  jobs?: number
}

export type ClusterOptions = ClusterTerms & SweepListeners & RemoteOptions

/** A run that the cluster has. */
interface Sent {
  member: Member
  known: Known
  away: Away
}

/** Refuses terms that are wrong whatever the cluster would say. */
export function clusterOf(terms: ClusterTerms): Target & { slurm: SlurmSettings } {
  secondsOf(terms)
  variablesOf(terms.env)
  const { slurm, ...target } = findTarget(terms.target)
  if (slurm) return { ...target, slurm }
  const advice = 'Name a target that was added with --slurm, or leave out --target.'
  throw new Refusal('not_a_cluster', `${target.name} is one machine, and has no scheduler for a sweep. ${advice}`)
}

/** Hands these runs to a cluster as one job array, and fetches each as it stops. Aborting stops nothing there. */
export async function sweepOnCluster(sweep: Sweep, standings: Standing[], given: ClusterOptions): Promise<void> {
  const target = clusterOf(given)
  const options = { ...given, dir: sweep.settings.dir, onNote: withoutRepeats(given.onNote) }
  const own = standings.filter((each) => (each.target ?? target.name) === target.name)
  if (own.length === 0) return
  try {
    const going = await Box.visit(target, options, async (box) => {
      const sent = await sendAll(box, own, options)
      if (sent.size > 0) await submitAll(box, sweep, [...sent.values()], { ...options, slurm: target.slurm })
      await follow(box, sent, options).catch((error: unknown) => {
        if (codeOf(error) !== 'unreachable') throw error
      })
      return sent
    })
    for (let failures = 0; going.size > 0; failures++) {
      options.signal.throwIfAborted()
      if (failures === 0) given.onNote(`${target.name} is unreachable, retrying. Its runs go on.`)
      await pauseBeforeCalling(failures, options.signal)
      await Box.visit(target, options, (box) => follow(box, going, options)).catch((error: unknown) => {
        if (codeOf(error) !== 'unreachable') throw error
      })
    }
  } catch (error) {
    if (!options.signal.aborted) throw error
  }
}

/** Delivers the runs that the cluster lacks. The new ones all get the code as the first found it, which is sent once. */
async function sendAll(box: Box, standings: Standing[], options: ClusterOptions): Promise<Map<string, Sent>> {
  const { signal, dir, onNote, onChange } = options
  let found: Replies['preflight'] | undefined
  let first: Departure | undefined
  const send = async (departure: Departure): Promise<void> => {
    found ??= await preflight(box, departure, options)
    await deliver(box, departure, { ...withEarlierTerms(departure, options), found })
    found.tips.push(...[departure.workspace, departure.flow].flatMap((each) => (each ? commitsOf(each.code) : [])))
    if (departure.isNew) first ??= departure
  }

  const sent = new Map<string, Sent>()
  for (const standing of standings) {
    signal.throwIfAborted()
    const { member, status } = standing
    const { id } = member.plan
    try {
      if (status === 'pending') await departingAs(member.plan, options, send, first)
      // Its files are its own work, and travel whatever --dirty says of the checkout's.
      else if (status !== 'remote') await departing({ run: id, dir, onNote }, {}, send)
    } catch (error) {
      // What keeps one new run at home would keep them all.
      if (status === 'pending' || !(error instanceof Refusal)) throw error
      onChange({ ...standing, reason: messageOf(error) })
      continue
    }
    const known = await readKnown(id, dir)
    if (known.away) sent.set(id, { member, known, away: known.away })
    onChange(await standingOf(member))
  }
  return sent
}

async function submitAll(
  box: Box,
  { name }: Sweep,
  sent: Sent[],
  options: ClusterOptions & { slurm: SlurmSettings },
): Promise<void> {
  const { slurm, jobs: atOnce, maxHours, onNote } = options
  const env: Record<string, string> = {}
  for (const { known, away } of sent) {
    Object.assign(env, (await startRequest(known, away, { env: options.env }, false)).env)
  }
  const stays = sent.map(({ away }) => away.stay.address)
  const request = { stays, slurm, title: name, seconds: secondsOf({ maxHours }), env, atOnce }
  const { arrays, deadline } = await box.call('submit', request)
  for (const { id, tasks } of arrays) {
    onNote(`Submitted job array ${id} on ${box.target.name}: ${tasks} to run, with a deadline of ${deadline}.`)
  }
}

/** Takes each run out of `going` once it is home, or cannot be brought there. */
async function follow(box: Box, going: Map<string, Sent>, options: ClusterOptions): Promise<void> {
  const { name } = box.target
  const stays = [...going.values()].map(({ away }) => away.stay.address)
  for await (const { reply } of box.converse('survey', { stays })) {
    const { id, status, reason, spend } = statusOn(name, reply.id, reply.standing)
    const member = going.get(id)?.member
    if (!member) continue
    if (status === 'queued' || status === 'running') {
      options.onChange({ ...(await standingOf(member)), status, spend, reason: reply.standing.job?.reason })
      continue
    }
    const trouble = await bringHome(box, member, options)
    going.delete(id)
    const standing = await standingOf(member)
    options.onChange({ ...standing, reason: trouble ?? reason ?? standing.reason })
  }
}

/** Gives what went wrong, if that was this run's own. */
async function bringHome(
  box: Box,
  member: Member,
  { signal, onTransfer }: ClusterOptions,
): Promise<string | undefined> {
  try {
    await LockedJournal.hold(folderOf(member), async (custody) => {
      const { away } = knownFrom(custody)
      if (away) await fetchFrom(box, custody, away, { signal, onTransfer })
    })
    return undefined
  } catch (error) {
    if (signal.aborted || codeOf(error) === 'unreachable') throw error
    return `it was not fetched: ${messageOf(error)}`
  }
}

/** What is said of one run's handoff is mostly true of them all. */
function withoutRepeats(onNote: (message: string) => void): (message: string) => void {
  const said = new Set<string>()
  return (message) => {
    if (!said.has(message)) onNote(message)
    said.add(message)
  }
}
