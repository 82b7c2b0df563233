// The local checks and decisions of a handoff. They come first, so that no host is contacted, or rented, in vain.
import fs from 'node:fs'
import path from 'node:path'
import { folderOf, loadEnvelope, type Envelope } from '../../envelope.js'
import { codeOf, Refusal } from '../../errors.js'
import { Repository } from '../../git/index.js'
import { isWithin, realPath } from '../../paths.js'
import { resolveScriptPath, scriptOf } from '../../providers/index.js'
import {
  assertOwnedHere,
  createRunFolder,
  envelopeToResumeUnder,
  existingWorkspace,
  hasJournal,
  headerOf,
  History,
  isFinal,
  loadFlow,
  LockedJournal,
  planRun,
  prepareModels,
  recordedFlow,
  runExists,
  stamp,
  type HostOptions,
  type JournalRecord,
  type RunPlan,
} from '../../run/index.js'
import { endProcesses } from '../host/index.js'
import type { RemoteOptions } from '../options.js'
import { artifactsOf } from '../payload/index.js'
import { assertCommitted, checkoutOf, type Checkout, type Dirty } from './checkouts.js'
import { folderOfRun, knownRunOf, type KnownRun } from './known-run.js'
import type { RevisionOptions } from './revisions.js'

/** Which run is handed off: one that has begun here, or a new one. */
export interface PlanOptions extends RemoteOptions, RevisionOptions {
  /** The id of a run that has stopped, or a prefix of one. Without this, the other options describe a new run. */
  run?: string
  /** The path of the flow. Default: the envelope's. */
  flow?: string
  envelope?: Envelope | string
  input?: unknown
  id?: string
  workspace?: string
  snapshots?: boolean
  /** Default: `abort` for a new run, and `snapshot` for one that has begun. */
  dirty?: Dirty
}

/** A run that is ready to be handed off. If it is new, its records are not yet in its journal. */
export interface HandoffPlan extends KnownRun {
  journal: LockedJournal
  isNew: boolean
  workspace: Checkout
  /** The flow's repository, if that is another. */
  flow?: Checkout
  artifacts: string[]
  /** Where a local file will be, relative to the run directory on the host, if it is in either repository. */
  placeOf: (file: string) => string | undefined
}

/**
 * Plans a handoff, and holds the run's lock while `work` carries it out. A new run that is not handed off is removed.
 */
export async function withHandoffPlan<Result>(
  options: PlanOptions,
  hostOptions: HostOptions,
  work: (plan: HandoffPlan) => Promise<Result>,
): Promise<Result> {
  if (options.run !== undefined) {
    const folder = await folderOfRun(options.run, options.dir)
    return LockedJournal.hold(folder, async (journal) =>
      work(await prepare(journal, await resumableRecords(journal, options), options)),
    )
  }

  return withNewRunHandoffPlan(
    await planRun(options.flow, options, { ...hostOptions, baseUrl: options.baseUrl }),
    options,
    work,
  )
}

/**
 * The same for a new run that has been planned. With `like`, another new run of the same flow, it reuses that one's
 * checkouts.
 */
export function withNewRunHandoffPlan<Result>(
  runPlan: RunPlan,
  options: PlanOptions,
  work: (plan: HandoffPlan) => Promise<Result>,
  like?: HandoffPlan,
): Promise<Result> {
  const folder = createRunFolder(runPlan.settings.dir, runPlan.id)
  return LockedJournal.hold(folder, async (journal) => {
    if (journal.records.length > 0) throw runExists(runPlan.settings.dir, runPlan.id)
    try {
      const records = [...stamp([headerOf(runPlan, journal.values), ...runPlan.warnings], 0)]
      const alike = like && { ...like, ...knownRunOf({ folder, records }), journal }
      return await work(alike ?? (await prepare(journal, records, options)))
    } finally {
      if (!hasJournal(folder)) fs.rmSync(folder, { recursive: true, force: true })
    }
  })
}

/** Makes the checks of a resume now, since they would otherwise fail only after the run had moved. */
async function resumableRecords(journal: LockedJournal, options: PlanOptions): Promise<JournalRecord[]> {
  const { records, folder } = journal
  assertOwnedHere(records, folder)
  const { id, settings } = knownRunOf(journal)
  const history = new History(records)
  if (isFinal(history.end?.status)) {
    throw new Refusal(
      'completed_run',
      `run ${id} ${history.end?.status === 'completed' ? 'has completed' : 'was cancelled'}, so there is nothing to hand off. Fork it first.`,
    )
  }
  const loaded = await envelopeToResumeUnder(settings, history, options)
  const flow = recordedFlow(id, settings)
  if (options.model === undefined && !loaded) {
    await prepareModels(settings, undefined, records).catch(async (error: unknown) => {
      if (codeOf(error) !== 'missing_key') throw error
      // The flow may set the key as it is loaded.
      await loadFlow(flow)
      await prepareModels(settings, undefined, records)
    })
  }
  existingWorkspace(settings.workspace)
  await endProcesses(folder)
  return records
}

async function prepare(journal: LockedJournal, records: JournalRecord[], options: PlanOptions): Promise<HandoffPlan> {
  const known = knownRunOf({ folder: journal.folder, records })
  const { id, settings } = known
  const { envelope } = options.envelope === undefined ? settings : await loadEnvelope(options.envelope)
  if (envelope.shared_budget) {
    const advice = 'Give it a max_usd of its own instead.'
    throw new Refusal('bad_envelope', `run ${id} has a shared_budget, which another machine cannot draw on. ${advice}`)
  }
  const isNew = journal.records.length === 0
  const named = artifactsOf(id, settings)
  const fileOf = (name: string): string => path.join(realPath(settings.workspace), name)
  const selection = {
    dirty: options.dirty ?? (isNew ? 'abort' : 'snapshot'),
    runIds: [...records.flatMap((record) => (record.type === 'fork' ? record.run : [])), id],
    isNew,
    artifacts: named.map(fileOf),
    dir: realPath(settings.dir),
    note: (message: string) => options.onNote?.(message),
  }
  const own = await Repository.containing(settings.workspace)
  const other = await Repository.containing(path.dirname(realPath(settings.flow)), "the flow's folder")
  const workspace = await checkoutOf(own, selection)
  const flow = other.top === own.top ? undefined : await checkoutOf(other, { ...selection, runIds: [] })

  const checkoutContaining = (file: string): Checkout | undefined =>
    [workspace, flow]
      .filter((each) => each && isWithin(each.repository.top, realPath(file)))
      .sort((a, b) => (b?.repository.top.length ?? 0) - (a?.repository.top.length ?? 0))[0]
  const placeOf = (file: string): string | undefined => {
    const checkout = checkoutContaining(file)
    return (
      checkout &&
      path.join(checkout === flow ? 'flow' : 'workspace', path.relative(checkout.repository.top, realPath(file)))
    )
  }
  await assertCommitted('the flow', realPath(settings.flow), checkoutContaining(settings.flow))
  const script = scriptOf(resolveScriptPath(options.model ?? settings.model ?? '', process.cwd()))
  if (script !== undefined) await assertCommitted("the model's script", realPath(script), checkoutContaining(script))
  assertSandboxMoves(known, placeOf)

  const omitted = new Set(workspace.omitted.map(({ name }) => path.join(own.top, name)))
  const artifacts = named.filter((name) => !omitted.has(fileOf(name)))
  return { ...known, journal, isNew, workspace, flow, artifacts, placeOf }
}

/**
 * A sandbox rule for a path in the project must name the same file on the host, or what it hides would be exposed
 * there.
 */
function assertSandboxMoves({ settings }: KnownRun, placeOf: HandoffPlan['placeOf']): void {
  const { read = [], write = [], hide = [], show = [] } = settings.envelope.sandbox ?? {}
  const base = placeOf(folderOf(settings)) ?? placeOf(settings.workspace) ?? ''
  for (const rule of [...read, ...write, ...hide, ...show]) {
    const place = placeOf(path.resolve(folderOf(settings), rule))
    if (place === undefined || (!path.isAbsolute(rule) && place === path.join(base, rule).replace(/\/$/, ''))) continue
    throw new Refusal(
      'bad_sandbox_path',
      `the sandbox's path "${rule}" would name another file on the host. Keep the envelope in the same repository as ` +
        'that file, and write the path relative to it.',
    )
  }
}

/** What a run that is about to be handed off may still spend, if its envelope has `max_usd`. */
export async function usdLeftFor(
  { isNew, settings, records }: HandoffPlan,
  { envelope }: PlanOptions,
): Promise<number | undefined> {
  const { max_usd } = (isNew || envelope === undefined ? settings : await loadEnvelope(envelope)).envelope
  return max_usd === undefined ? undefined : Math.max(max_usd - (new History(records).root.spent.usd ?? 0), 0)
}
