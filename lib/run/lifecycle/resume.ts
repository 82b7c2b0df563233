import { isDeepStrictEqual } from 'node:util'
import { z } from 'zod'
import { isUnnamedTool, loadEnvelope, type Envelope, type LoadedEnvelope } from '../../envelope.js'
import { Refusal } from '../../errors.js'
import { listOf } from '../../formats/phrases.js'
import { providerOf } from '../../providers/index.js'
import { loadFlow, nameOf, parseInput, recordedFlow, type Flow } from '../loader/index.js'
import { decide, type Decisions } from '../replay/index.js'
import {
  changesBetween,
  defaultModel,
  existingWorkspace,
  followMove,
  isFinal,
  modelSettings,
  parentId,
  rulesOf,
  settingsHistory,
  type History,
  type ResumeEntry,
  type RunEntry,
  type Settings,
} from '../state/index.js'
import { assertOwnedHere, foldersOf, dirOf, storeFor, headerIn, journalOf, type RunStore } from '../store/index.js'
import { fingerprinter, type ValueStore } from '../values/index.js'
import { resultOf, type RunResult } from './drive.js'
import { prepareModels } from './models.js'
import { openRun, snapshotsOf, type Opening, type StoredRun } from './open-run.js'
import { optionsCheck, type CommonOptions, type HostOptions } from './options.js'

/** What `resumeFlow` takes. A setting that is left out stays as the journal has it. */
export interface ResumeOptions extends CommonOptions, Decisions {
  /** The whole id of the run. */
  id: string
  /** Another envelope. If it differs from the run's, `override` must say why. */
  envelope?: Envelope | string
  /** With no other envelope, this continues past a call to a tool that the envelope does not name, and refuses the call. */
  override?: string
  /** These cannot change. They are taken so that one object of options serves to start a run and to resume it. */
  input?: unknown
  snapshots?: boolean
  tags?: Record<string, string>
}

const stepIds = z.array(z.string('it must be the id of a step'), 'it must be a list of steps')
const checkResumeOptions = optionsCheck('resumeFlow', {
  answers: z.record(z.string(), z.unknown(), 'it must be an object with a key for each step'),
  retry: stepIds,
  keep: stepIds,
  override: z.string('it must be text that says why'),
})

/** Continues a run from its journal. No finished step runs again, and one that has ended for good just returns its result. */
export async function resumeFlow<Output>(
  flow: Flow<never, Output>,
  options: ResumeOptions,
): Promise<RunResult<Output>> {
  checkResumeOptions(options)
  if (!options.id) throw new Refusal('no_such_run', 'resumeFlow needs the id of a run.')
  // A program's id may come from a request, and `order-1` must not answer for `order-12`.
  await (await storeFor(options)).find(options.id, { exact: true })
  return (await resumeRun(flow, options)) as RunResult<Output>
}

/** `resumeFlow` for the command line: the flow defaults to the recorded one, and the id may be a prefix or missing. */
export async function resumeRun(
  flow: Flow | undefined,
  options: Partial<ResumeOptions>,
  host: HostOptions = {},
): Promise<RunResult> {
  const store = await storeFor(options)
  const id = options.id === undefined ? await newestUnfinished(store) : await store.find(options.id)

  return openRun({ store, id }, options, host, (stored) => planResume(stored, flow, options, host))
}

/** Decides how a run that has been locked continues, or returns its result if it has ended for good. */
export async function planResume(
  { history, records, modelCallsInFlight, values, folder, mailbox }: StoredRun,
  flow: Flow | undefined,
  options: Partial<ResumeOptions>,
  host: HostOptions,
): Promise<Opening | RunResult> {
  const header = headerIn(records, journalOf(folder))
  assertOwnedHere(records, folder)
  values.followFolder(foldersOf(header, records), folder)
  await assertSameStart(header, values, flow, options)
  if (history.end && isFinal(history.end.status)) {
    assertUndecided(header.id, history.end.status, options)
    return resultOf(header.id, history.end, values)
  }

  // A run that is to be cancelled is replayed only to find its `onStop` handlers. It needs no model and no decision.
  const isCancelled = mailbox.unread.some(({ type }) => type === 'cancel')
  const earlierSettings = settingsHistory(header, records)
  const before = earlierSettings.at(-1) ?? header
  const loaded = isCancelled ? undefined : await envelopeToResumeUnder(before, history, options)
  const settings = resumedSettings(followMove(before, dirOf(folder)), loaded, flow, options, host)
  const { fatal } = history
  const { changes, waiting } = isCancelled ? { changes: {}, waiting: [] } : decide(history, options, values)
  const refused = loaded || isCancelled ? undefined : replyWithUnnamedCall(history)
  const override = loaded || refused ? options.override : undefined
  if (host.insistsOnOverride && !refused && options.override !== undefined && options.envelope === undefined) {
    throw new Refusal('usage', 'this run has no unknown call to refuse, so --override needs --envelope FILE.')
  }
  const entry: ResumeEntry = { type: 'resume', ...changes, ...changesBetween(before, settings), refused, override }
  history.applyResume(entry)

  const code = await loadFlow(
    flow ?? host.flows?.get(settings.flow) ?? recordedFlow(header.id, settings),
    host.testHooks?.cacheKey,
  )
  const inUse = isCancelled ? { ...settings, model: null } : settings
  const models = await prepareModels(inUse, options.model, records, host.testHooks)
  const input = values.recorded(header.input)
  const reason = `a person is needed at ${listOf(waiting.map(({ id }) => id))}`
  return {
    header,
    settings,
    earlierSettings,
    history,
    models,
    entries: [{ ...entry, cut_off: modelCallsInFlight.length > 0 ? modelCallsInFlight : undefined }],
    onChanged: isCancelled ? 'keep' : (options.onChanged ?? header.on_changed),
    snapshots: await snapshotsOf(settings, header.id),
    ending: waiting.length > 0 ? { status: 'waiting', reason, waiting, causes: fatal } : undefined,
    main: () => code.main(input),
  }
}

/** The run that `resume` means when it names none. */
async function newestUnfinished(store: RunStore): Promise<string> {
  const ids = await store.list()
  for (const id of ids) if (!isFinal(await store.statusOf(id))) return id
  const why =
    ids.length > 0 ? `every run there has completed or was cancelled. The newest is ${ids[0]}.` : 'it holds no runs.'
  throw new Refusal('no_such_run', `there is no unfinished run to resume in ${store.location}: ${why}`)
}

/** To continue with the old input would look as if the new one had counted. */
async function assertSameStart(
  header: RunEntry,
  values: ValueStore,
  flow: Flow | undefined,
  { input, snapshots, tags }: Partial<ResumeOptions>,
): Promise<void> {
  if (flow && input !== undefined) {
    const fingerprint = fingerprinter([header])
    const parsed = await parseInput(await loadFlow(flow), input)
    if (fingerprint(parsed.input) !== fingerprint(values.recorded(header.input))) {
      throw new Refusal('bad_input', `run ${header.id} began with another input. Leave it out, or start a new run.`)
    }
  }
  if (snapshots !== undefined && snapshots !== Boolean(header.snapshots)) {
    throw new Refusal('bad_option', `run ${header.id} began with snapshots ${snapshots ? 'off' : 'on'}, and stays so.`)
  }
  if (tags && !isDeepStrictEqual({ ...tags }, header.tags ?? {})) {
    throw new Refusal('bad_option', `run ${header.id} began with other tags, and keeps them. Leave them out.`)
  }
}

/** To return the old result for a new answer would look as if the answer had counted. */
function assertUndecided(id: string, status: string, { answers = {}, retry = [] }: Decisions): void {
  const [step] = [...Object.keys(answers), ...retry]
  if (step === undefined) return
  throw new Refusal(
    'completed_run',
    `run ${id} ${status === 'completed' ? 'has completed' : 'was cancelled'}, so ${step} can be neither answered nor retried. To redo it, fork the run from that step.`,
  )
}

/** The changed envelope, if one is passed. It refuses an aborted run that has none, unless `override` is enough. */
export async function envelopeToResumeUnder(
  before: Settings,
  history: History,
  { envelope, override }: Partial<ResumeOptions>,
): Promise<LoadedEnvelope | undefined> {
  const { end, root } = history
  const loaded = envelope === undefined ? undefined : await loadEnvelope(envelope)
  if (!loaded || loaded.envelope_id === before.envelope_id) {
    // A shared budget may have room again, on another day. It is checked anew before any spend.
    if (end?.status !== 'aborted' || end.breach?.cap === 'shared_budget') return undefined
    if (replyWithUnnamedCall(history) !== undefined) {
      if (override?.trim()) return undefined
      const advice = 'To refuse that call and continue, pass --override REASON. To allow the tool, add --envelope FILE.'
      throw new Refusal('aborted_run', `this run was aborted (${end.reason}). ${advice}`)
    }
    const advice = loaded
      ? 'This one is the same as before, so raise a cap or change a list in it.'
      : 'Resume it with --envelope FILE --override REASON.'
    throw new Refusal(
      'aborted_run',
      `this run was aborted (${end.reason}), and continues only under a changed envelope. ${advice}`,
    )
  }
  if (!override?.trim()) {
    throw new Refusal('override_needed', "this envelope differs from the run's. Say why with --override REASON.")
  }
  if (loaded.envelope.max_usd !== undefined && root.spent.usd === null) {
    throw new Refusal(
      'unknown_price',
      'max_usd cannot be held, since the cost of this run so far is unknown. Remove it.',
    )
  }
  return loaded
}

/**
 * The model step whose reply aborted the run by calling a tool that the envelope does not name, or the `runTools` that
 * was given those calls. Another SDK runs its tools itself, so its calls cannot be refused one by one.
 */
export function replyWithUnnamedCall(history: History): string | undefined {
  const { status, reason = '', step = '' } = history.end ?? {}
  if (status !== 'aborted' || !isUnnamedTool(reason)) return undefined
  const parent = history.get(parentId(step))
  if (!parent || !rulesOf(parent).runsTools) return undefined
  const replies = parent.children.filter((each) => rulesOf(each).callsModel && !each.failed)
  return (replies.toSorted((a, b) => (a.result?.seq ?? 0) - (b.result?.seq ?? 0)).at(-1) ?? parent).id
}

/** The run's settings, with what this resume changes. */
function resumedSettings(
  before: Settings,
  loaded: LoadedEnvelope | undefined,
  flow: Flow | undefined,
  options: Partial<ResumeOptions>,
  { baseUrl }: HostOptions,
): Settings {
  const ofNewEnvelope = loaded && loaded.envelope.model !== before.envelope.model ? defaultModel(loaded) : undefined
  const given = options.model ?? ofNewEnvelope
  const { model, base_url, fallback_models } = modelSettings(given ?? before.model ?? undefined, baseUrl)
  // A URL was named for one provider, and another's key must not be sent to it.
  const isSameProvider = providerOf(model ?? 'local:') === providerOf(before.model ?? 'local:')
  return {
    ...before,
    ...loaded,
    envelope_file: loaded?.envelope_file ?? before.envelope_file,
    flow: typeof flow === 'string' ? nameOf(flow) : before.flow,
    workspace: existingWorkspace(options.workspace ?? before.workspace),
    model,
    base_url: base_url ?? (isSameProvider ? before.base_url : null),
    fallback_models: given === undefined ? before.fallback_models : (fallback_models ?? (before.fallback_models && [])),
  }
}
