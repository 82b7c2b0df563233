import { codeOf, messageOf, Refusal } from '../errors.js'
import { commitsOf } from '../git/index.js'
import {
  backOff,
  deliver,
  fetchFrom,
  findTarget,
  Host,
  knownRunOf,
  preflight,
  readKnownRun,
  schedulerOf,
  schedulerSettingsOf,
  secondsOf,
  startRequest,
  statusOn,
  variablesOf,
  withEarlierHosting,
  withHandoffPlan,
  withNewRunHandoffPlan,
  type Dirty,
  type HandoffPlan,
  type HostFacts,
  type KnownRun,
  type RemoteLocation,
  type RemoteOptions,
  type Target,
} from '../remote/index.js'
import { LockedJournal } from '../run/index.js'
import type { SweepListeners } from './local.js'
import type { Member, Sweep } from './plan.js'
import { folderOf, sweepRunStateOf, type SweepRunState } from './run-state.js'

/** Where and how a sweep runs on a cluster. */
export interface ClusterSettings {
  target: string
  dirty?: Dirty
  setup?: string
  env?: string[]
  maxHours?: number
  jobs?: number
}

export type ClusterOptions = ClusterSettings & SweepListeners & RemoteOptions

/** A run that the cluster has. */
interface Sent {
  member: Member
  known: KnownRun
  remote: RemoteLocation
}

/** Returns the target, after the checks that need no connection to it. */
export function clusterOf(settings: ClusterSettings): Target {
  secondsOf(settings)
  variablesOf(settings.env)
  const target = findTarget(settings.target)
  if (schedulerOf(target)) return target
  const advice = 'Name a target that was added with --slurm, or leave out --target.'
  throw new Refusal('not_a_cluster', `${target.name} is one machine, and has no scheduler for a sweep. ${advice}`)
}

/** Hands these runs to a cluster as one job array, and fetches each as it stops. Aborting stops nothing there. */
export async function sweepOnCluster(sweep: Sweep, states: SweepRunState[], given: ClusterOptions): Promise<void> {
  const target = clusterOf(given)
  const options = { ...given, dir: sweep.settings.dir, onNote: withoutRepeats(given.onNote) }
  const own = states.filter((each) => (each.target ?? target.name) === target.name)
  if (own.length === 0) return
  try {
    const going = await Host.withConnection(target, options, async (host) => {
      const sent = await sendAll(host, own, options)
      if (sent.size > 0) await submitAll(host, sweep, [...sent.values()], options)
      await follow(host, sent, options).catch((error: unknown) => {
        if (codeOf(error) !== 'unreachable') throw error
      })
      return sent
    })
    for (let failures = 0; going.size > 0; failures++) {
      options.signal.throwIfAborted()
      if (failures === 0) given.onNote(`${target.name} is unreachable, retrying. Its runs continue.`)
      await backOff(failures, options.signal)
      await Host.withConnection(target, options, (host) => follow(host, going, options)).catch((error: unknown) => {
        if (codeOf(error) !== 'unreachable') throw error
      })
    }
  } catch (error) {
    if (!options.signal.aborted) throw error
  }
}

/** Delivers the runs that the cluster lacks. The new ones all get the code as the first found it, which is sent once. */
async function sendAll(host: Host, states: SweepRunState[], options: ClusterOptions): Promise<Map<string, Sent>> {
  const { signal, dir, onNote, onChange } = options
  let found: HostFacts | undefined
  let first: HandoffPlan | undefined
  const send = async (plan: HandoffPlan): Promise<void> => {
    found ??= await preflight(host, plan, options)
    await deliver(host, plan, { ...withEarlierHosting(plan, options), found })
    found.tips.push(...[plan.workspace, plan.flow].flatMap((each) => (each ? commitsOf(each.code) : [])))
    if (plan.isNew) first ??= plan
  }

  const sent = new Map<string, Sent>()
  for (const state of states) {
    signal.throwIfAborted()
    const { member, status } = state
    const { id } = member.plan
    try {
      if (status === 'pending') await withNewRunHandoffPlan(member.plan, options, send, first)
      // Its files are its own work, and are sent whatever --dirty says.
      else if (status !== 'remote') await withHandoffPlan({ run: id, dir, onNote }, {}, send)
    } catch (error) {
      // An error that stops one new run from being sent would stop them all.
      if (status === 'pending' || !(error instanceof Refusal)) throw error
      onChange({ ...state, reason: messageOf(error) })
      continue
    }
    const known = await readKnownRun(id, dir)
    if (known.remote) sent.set(id, { member, known, remote: known.remote })
    onChange(await sweepRunStateOf(member))
  }
  return sent
}

async function submitAll(host: Host, { name }: Sweep, sent: Sent[], options: ClusterOptions): Promise<void> {
  const { jobs: atOnce, maxHours, onNote } = options
  const env: Record<string, string> = {}
  for (const { known, remote } of sent) {
    Object.assign(env, (await startRequest(known, remote, { env: options.env }, false)).env)
  }
  const runDirs = sent.map(({ remote }) => remote.runDir.address)
  const request = {
    stays: runDirs,
    ...schedulerSettingsOf(host.target),
    title: name,
    seconds: secondsOf({ maxHours }),
    env,
    atOnce,
  }
  const { arrays, deadline } = await host.call('submit', request)
  for (const { id, tasks } of arrays) {
    onNote(`Submitted job array ${id} on ${host.target.name}: ${tasks} to run, with a deadline of ${deadline}.`)
  }
}

/** Removes each run from `going` once it has been fetched, or cannot be. */
async function follow(host: Host, going: Map<string, Sent>, options: ClusterOptions): Promise<void> {
  const { name } = host.target
  const runDirs = [...going.values()].map(({ remote }) => remote.runDir.address)
  for await (const { reply } of host.stream('survey', { stays: runDirs })) {
    const { id, status, reason, spend } = statusOn(name, reply.id, reply.standing)
    const member = going.get(id)?.member
    if (!member) continue
    if (status === 'queued' || status === 'running') {
      options.onChange({ ...(await sweepRunStateOf(member)), status, spend, reason: reply.standing.job?.reason })
      continue
    }
    const problem = await fetchMember(host, member, options)
    going.delete(id)
    const state = await sweepRunStateOf(member)
    options.onChange({ ...state, reason: problem ?? reason ?? state.reason })
  }
}

/** Returns what went wrong, if that affects only this run. */
async function fetchMember(
  host: Host,
  member: Member,
  { signal, onTransfer }: ClusterOptions,
): Promise<string | undefined> {
  try {
    await LockedJournal.hold(folderOf(member), async (journal) => {
      const { remote } = knownRunOf(journal)
      if (remote) await fetchFrom(host, journal, remote, { signal, onTransfer })
    })
    return undefined
  } catch (error) {
    if (signal.aborted || codeOf(error) === 'unreachable') throw error
    return `it was not fetched: ${messageOf(error)}`
  }
}

/** A note about one run's handoff is usually the same for them all. */
function withoutRepeats(onNote: (message: string) => void): (message: string) => void {
  const said = new Set<string>()
  return (message) => {
    if (!said.has(message)) onNote(message)
    said.add(message)
  }
}
