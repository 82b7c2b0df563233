import { codeOf, messageOf, Refusal, StepbookError } from '../../errors.js'
import { digestOf } from '../../formats/digest.js'
import { Repository } from '../../git/index.js'
import {
  DEFAULT_DIR,
  hasJournal,
  linkLatest,
  planRun,
  runExists,
  runFolder,
  type HostOptions,
} from '../../run/index.js'
import { billingOf } from '../backends/index.js'
import { assertKnownOptions } from '../options.js'
import { Host } from '../rpc/index.js'
import { findTarget } from '../targets.js'
import { checkMirror, deliver, withEarlierHosting, type HostingOptions } from './deliver.js'
import { usdLeftFor, withHandoffPlan, type PlanOptions } from './handoff-plan.js'
import { HANDOFF_OPTIONS } from './known-options.js'
import { knownRunOf, readKnownRun, type KnownRun } from './known-run.js'
import { launch, secondsOf, variablesOf, type LaunchOptions } from './launch.js'
import type { RemoteStatus } from './status.js'

export interface HandOffOptions extends PlanOptions, HostingOptions, LaunchOptions {
  /** A target's name, or a function that returns one. That is called only once the run has passed every local check. */
  target: string | ((budget: { usdLeft?: number }) => Promise<string>)
}

/** Moves a new run, or one that has stopped here, to another machine. Resolves once it is running there. */
export async function handOff(options: HandOffOptions): Promise<RemoteStatus> {
  assertKnownOptions('handOff', options, { ...HANDOFF_OPTIONS, target: true })
  return handOffRun(options)
}

export async function handOffRun(options: HandOffOptions, hostOptions: HostOptions = {}): Promise<RemoteStatus> {
  const { target } = options
  const seconds = secondsOf(options)
  if (typeof target === 'string') findTarget(target)
  // A new run's options are already in its first record, so they are not passed on as revisions.
  const launching = options.run === undefined ? { maxHours: options.maxHours } : options

  const earlier = typeof target === 'string' ? await earlierAttempt(options, target, hostOptions) : undefined
  if (earlier?.remote) {
    return Host.withConnection(findTarget(earlier.remote.target), options, (host) => begin(host, earlier, launching))
  }

  return withHandoffPlan(options, hostOptions, async (plan) => {
    const hosting = withEarlierHosting(plan, options)
    variablesOf(hosting.env)
    const mirror = await checkMirror(plan, hosting)
    const usdLeft = await usdLeftFor(plan, options)
    const machine = findTarget(typeof target === 'string' ? target : await target({ usdLeft }))
    const charge = await billingOf(machine).charge({ ...options, folder: plan.folder, seconds, usdLeft })
    return Host.withConnection(machine, options, async (host) => {
      await deliver(host, plan, { ...hosting, ...charge }, mirror)
      if (plan.isNew) markLatest(plan, options)
      return begin(host, knownRunOf(plan.journal), launching)
    })
  })
}

/** The host owns the run by now, whatever happens, and an error must say so. */
async function begin(host: Host, known: KnownRun, options: LaunchOptions): Promise<RemoteStatus> {
  const { id, remote } = known
  if (!remote) throw new StepbookError('not_handed_off', `run ${id} is still on this machine.`)
  return launch(host, known, remote, options, true).catch((error: unknown) => {
    const message =
      `${messageOf(error)}\nRun ${id} now belongs to ${remote.target}. Start it there with "remote resume ${id}", or ` +
      `take it back with "remote fetch ${id}".`
    throw new (error instanceof Refusal ? Refusal : StepbookError)(codeOf(error) ?? 'not_started', message, {
      cause: error,
    })
  })
}

/** The host already owns the journal, so a failure here is a note and not a journaled warning. */
function markLatest({ id, settings }: KnownRun, { onNote }: PlanOptions): void {
  try {
    linkLatest(settings.dir, id)
  } catch (error) {
    onNote?.(`The "latest" link was not updated: ${messageOf(error)}`)
  }
}

/**
 * A handoff that died after the run had changed owner is finished by repeating the command. This returns the run if an
 * earlier attempt has handed it to this target, and refuses a different new run with the same id.
 */
async function earlierAttempt(
  options: PlanOptions,
  target: string,
  hostOptions: HostOptions,
): Promise<KnownRun | undefined> {
  const { run, id, dir = DEFAULT_DIR } = options
  if (run === undefined && (id === undefined || !hasJournal(runFolder(dir, id)))) return undefined
  const known = await readKnownRun(run ?? id, dir)
  if (known.remote?.target !== target) return undefined

  if (run === undefined) {
    const { header, remote } = known
    const { settings, input } = await planRun(
      options.flow,
      { ...options, id: undefined },
      { ...hostOptions, baseUrl: options.baseUrl },
    )
    const head = await (await Repository.containing(settings.workspace)).head()
    const isSameCode = options.dirty === 'snapshot' || head === remote.handoff.commit
    const then = [header.flow, header.envelope_id, header.model, header.input]
    const now = [settings.flow, settings.envelope_id, settings.model, input?.json]
    if (!isSameCode || digestOf(then) !== digestOf(now)) throw runExists(settings.dir, known.id)
  }
  options.onNote?.(
    `Run ${known.id} is already on ${target}, so nothing is sent. If it has started there, it is left as it is: ` +
      '"remote resume" takes answers and other changes.',
  )
  return known
}
