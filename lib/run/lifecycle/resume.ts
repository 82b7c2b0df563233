import path from 'node:path'
import { z } from 'zod'
import { isUnnamedTool, loadEnvelope, type Envelope, type LoadedEnvelope } from '../../envelope.js'
import { Refusal } from '../../errors.js'
import { settle } from '../../journal.js'
import { providerOf } from '../../providers/index.js'
import { Run } from '../engine/index.js'
import { loadFlow, nameOf, parseInput, recordedFlow, type Flow } from '../loader/index.js'
import { decide, type Decisions } from '../replay/index.js'
import {
  assertOwnedHere,
  changesBetween,
  defaultModel,
  existingWorkspace,
  followMove,
  History,
  modelSettings,
  parentId,
  settingsHistory,
  type JournalRecord,
  type ResumeEntry,
  type RunEntry,
  type Settings,
} from '../state/index.js'
import {
  assertRunExists,
  DEFAULT_DIR,
  findRun,
  headerIn,
  journalOf,
  Lock,
  newestUnfinished,
  recoverRun,
  runFolder,
  ValueStore,
} from '../store/index.js'
import { fingerprinter } from '../values/index.js'
import { drive, resultOf, type RunResult } from './drive.js'
import { prepareModels } from './models.js'
import { optionsCheck, snapshotsOf, type CommonOptions, type HostOptions } from './start.js'

/** What `resumeFlow` takes. A setting that is left out stays as the journal has it. */
export interface ResumeOptions extends CommonOptions, Decisions {
  /** The whole id of the run. */
  id: string
  /** Another envelope. If it differs from the run's, `override` must say why. */
  envelope?: Envelope | string
  /** With no other envelope, this goes on from a call to a tool that the envelope does not name, and refuses the call. */
  override?: string
  /** These cannot change. They are taken so that one object of options serves to start a run and to resume it. */
  input?: unknown
  snapshots?: boolean
}

const stepIds = z.array(z.string('it must be the id of a step'), 'it must be a list of steps')
const checkResumeOptions = optionsCheck('resumeFlow', {
  answers: z.record(z.string(), z.unknown(), 'it must be an object with a key for each step'),
  retry: stepIds,
  keep: stepIds,
  override: z.string('it must be text that says why'),
})

/** Goes on with a run from its journal. No finished step runs again, and a completed run just gives its result. */
export async function resumeFlow<Output>(
  flow: Flow<never, Output>,
  options: ResumeOptions,
): Promise<RunResult<Output>> {
  checkResumeOptions(options)
  if (!options.id) throw new Refusal('no_such_run', 'resumeFlow needs the id of a run.')
  // A program's id may come from a request, and `order-1` must not answer for `order-12`.
  assertRunExists(path.resolve(options.dir ?? DEFAULT_DIR), options.id)
  return (await resumeRun(flow, options)) as RunResult<Output>
}

/** `resumeFlow` for the command line: the flow defaults to the recorded one, and the id may be a prefix or missing. */
export async function resumeRun(
  flow: Flow | undefined,
  options: Partial<ResumeOptions>,
  host: HostOptions = {},
): Promise<RunResult> {
  const dir = path.resolve(options.dir ?? DEFAULT_DIR)
  const folder = runFolder(dir, options.id === undefined ? await newestUnfinished(dir) : findRun(dir, options.id))
  const lock = await Lock.acquire(folder)
  try {
    const history = new History([])
    const records: JournalRecord[] = []
    const recovered = await recoverRun(folder, lock, (record) => {
      history.apply(record)
      // The history has all that is needed of the others, which may be millions.
      if (record.type !== 'start' && (record.type !== 'step' || record.kind === 'model')) records.push(record)
    })
    const cutOff = history.closeSegment()
    const header = headerIn(records, journalOf(folder))
    assertOwnedHere(records, folder)

    const values = new ValueStore(folder)
    await assertSameStart(header, values, flow, options)
    if (history.end?.status === 'completed') {
      assertUndecided(header.id, options)
      if (recovered.leftovers.length > 0) await settle(journalOf(folder), lock, recovered)
      return resultOf(header.id, history.end, values)
    }

    const earlier = settingsHistory(header, records)
    const before = earlier.at(-1) ?? header
    const loaded = await envelopeToResumeUnder(before, history, options)
    const settings = resettle(followMove(before, dir), loaded, flow, options, host)
    const { fatal } = history
    const { changes, waiting } = decide(history, options, values)
    const refused = loaded ? undefined : replyWithUnnamedCall(history)
    const override = loaded || refused ? options.override : undefined
    if (host.insistsOnOverride && !refused && options.override !== undefined && options.envelope === undefined) {
      throw new Refusal('usage', 'this run has no unknown call to refuse, so --override needs --envelope FILE.')
    }
    const entry: ResumeEntry = { type: 'resume', ...changes, ...changesBetween(before, settings), refused, override }
    history.applyResume(entry)

    const models = await prepareModels(settings, options.model, records, host.testHooks)
    const code = await loadFlow(flow ?? recordedFlow(header.id, settings), host.testHooks?.cacheKey)
    const input = values.recorded(header.input)
    const snapshots = await snapshotsOf(settings, header.id)
    const opening = [{ ...entry, cut_off: cutOff.length > 0 ? cutOff : undefined, snapshot: await snapshots?.take() }]
    const parts = { header, settings, earlier, folder, lock, recovered, values, history, models, opening, snapshots }
    const run = new Run({ ...parts, listeners: options, prompter: host.prompter, director: host.testHooks })
    if (recovered.flaw === 'torn')
      run.warn('torn_line', 'The last line of the journal was torn by a crash, and was dropped.')
    if (recovered.flaw === 'damaged')
      run.warn('journal_restored', 'The journal was damaged, and was restored from its twin.')
    if (waiting.length > 0) run.stop({ status: 'waiting', waiting, causes: fatal })
    host.onOpen?.(run)
    return await drive(run, () => code.main(input), { ...host, signal: options.signal })
  } finally {
    lock.release()
  }
}

/** To go on with the old input would look as if the new one had counted. */
async function assertSameStart(
  header: RunEntry,
  values: ValueStore,
  flow: Flow | undefined,
  { input, snapshots }: Partial<ResumeOptions>,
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
}

/** To give the old result for a new answer would look as if the answer had counted. */
function assertUndecided(id: string, { answers = {}, retry = [] }: Decisions): void {
  const [step] = [...Object.keys(answers), ...retry]
  if (step === undefined) return
  throw new Refusal(
    'completed_run',
    `run ${id} has completed, so ${step} can be neither answered nor retried. To redo it, fork the run from that step.`,
  )
}

/** The changed envelope, if one is given. It refuses an aborted run that has none, unless `override` is enough. */
export async function envelopeToResumeUnder(
  before: Settings,
  history: History,
  { envelope, override }: Partial<ResumeOptions>,
): Promise<LoadedEnvelope | undefined> {
  const { end, root } = history
  const loaded = envelope === undefined ? undefined : await loadEnvelope(envelope)
  if (!loaded || loaded.envelope_id === before.envelope_id) {
    if (end?.status !== 'aborted') return undefined
    if (replyWithUnnamedCall(history) !== undefined) {
      if (override?.trim()) return undefined
      const advice = 'To refuse that call and go on, give --override REASON. To allow the tool, add --envelope FILE.'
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

/** The model step whose reply aborted the run, if it did so by calling a tool that the envelope does not name. */
function replyWithUnnamedCall(history: History): string | undefined {
  const { status, reason = '', step = '' } = history.end ?? {}
  if (status !== 'aborted' || !isUnnamedTool(reason)) return undefined
  const replies = history.get(parentId(step))?.children.filter(({ kind, failed }) => kind === 'model' && !failed) ?? []
  return replies.toSorted((a, b) => (a.result?.seq ?? 0) - (b.result?.seq ?? 0)).at(-1)?.id
}

/** The run's settings, with what this resume changes. */
function resettle(
  before: Settings,
  loaded: LoadedEnvelope | undefined,
  flow: Flow | undefined,
  options: Partial<ResumeOptions>,
  { baseUrl }: HostOptions,
): Settings {
  const ofNewEnvelope = loaded && loaded.envelope.model !== before.envelope.model ? defaultModel(loaded) : undefined
  const { model, base_url } = modelSettings(options.model ?? ofNewEnvelope ?? before.model ?? undefined, baseUrl)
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
  }
}
