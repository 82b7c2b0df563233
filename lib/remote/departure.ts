// All that is checked and decided at home before a run leaves, so that no machine is called, or rented, in vain.
import fs from 'node:fs'
import path from 'node:path'
import { folderOf, type Envelope } from '../envelope.js'
import { Refusal } from '../errors.js'
import { Repository } from '../git/index.js'
import { isWithin, realPath } from '../paths.js'
import { anchorModel, scriptOf } from '../providers/index.js'
import {
  assertOwnedHere,
  createRunFolder,
  envelopeToResumeUnder,
  existingWorkspace,
  headerOf,
  History,
  journalOf,
  LockedJournal,
  planRun,
  prepareModels,
  recordedFlow,
  runExists,
  stamp,
  ValueStore,
  type HostOptions,
  type JournalRecord,
  type RunPlan,
} from '../run/index.js'
import { folderOfRun, knownFrom, type Known } from './away.js'
import { endProcesses } from './box/halt.js'
import { assertTravels, checkoutOf, type Checkout, type Dirty } from './checkouts.js'
import type { RemoteOptions } from './options.js'
import { artifactsOf } from './parcel/artifacts.js'
import type { Revising } from './revisions.js'

/** Which run leaves: one that has begun here, or a new one. */
export interface Leaving extends RemoteOptions, Revising {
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

/** A run that is ready to go. If it is new, its records are not yet in its journal. */
export interface Departure extends Known {
  custody: LockedJournal
  isNew: boolean
  workspace: Checkout
  /** The flow's repository, if that is another. */
  flow?: Checkout
  artifacts: string[]
  /** Where a file of this machine will be, from the stay's folder, if it is in either repository. */
  placeOf: (file: string) => string | undefined
}

/** Holds a run still, for as long as it takes to hand it over. A new run that does not leave leaves nothing behind. */
export async function departing<Result>(
  options: Leaving,
  terminal: HostOptions,
  work: (departure: Departure) => Promise<Result>,
): Promise<Result> {
  if (options.run !== undefined) {
    const folder = await folderOfRun(options.run, options.dir)
    return LockedJournal.hold(folder, async (custody) =>
      work(await prepare(custody, await fitToGoOn(custody, options), options)),
    )
  }

  return departingAs(await planRun(options.flow, options, { ...terminal, baseUrl: options.baseUrl }), options, work)
}

/** The same for a new run that has been planned. It takes the code of another new run of its flow, if one is given. */
export function departingAs<Result>(
  plan: RunPlan,
  options: Leaving,
  work: (departure: Departure) => Promise<Result>,
  like?: Departure,
): Promise<Result> {
  const folder = createRunFolder(plan.settings.dir, plan.id)
  return LockedJournal.hold(folder, async (custody) => {
    if (custody.records.length > 0) throw runExists(plan.settings.dir, plan.id)
    try {
      const records = stamp([headerOf(plan, new ValueStore(folder)), ...plan.warnings], 0)
      const alike = like && { ...like, ...knownFrom({ folder, records }), custody }
      return await work(alike ?? (await prepare(custody, records, options)))
    } finally {
      if (!fs.existsSync(journalOf(folder))) fs.rmSync(folder, { recursive: true, force: true })
    }
  })
}

/** Makes the checks of a resume, which would otherwise be made only once the run had moved. */
async function fitToGoOn(custody: LockedJournal, options: Leaving): Promise<JournalRecord[]> {
  const { records, folder } = custody
  assertOwnedHere(records, folder)
  const { id, settings } = knownFrom(custody)
  const history = new History(records)
  if (history.end?.status === 'completed') {
    throw new Refusal('completed_run', `run ${id} has completed, so there is nothing to hand off. Fork it first.`)
  }
  const loaded = await envelopeToResumeUnder(settings, history, options)
  if (options.model === undefined && !loaded) await prepareModels(settings, undefined, records)
  recordedFlow(id, settings)
  existingWorkspace(settings.workspace)
  await endProcesses(folder)
  return records
}

async function prepare(custody: LockedJournal, records: JournalRecord[], options: Leaving): Promise<Departure> {
  const known = knownFrom({ folder: custody.folder, records })
  const { id, settings } = known
  const isNew = custody.records.length === 0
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

  const around = (file: string): Checkout | undefined =>
    [workspace, flow]
      .filter((each) => each && isWithin(each.repository.top, realPath(file)))
      .sort((a, b) => (b?.repository.top.length ?? 0) - (a?.repository.top.length ?? 0))[0]
  const placeOf = (file: string): string | undefined => {
    const checkout = around(file)
    return (
      checkout &&
      path.join(checkout === flow ? 'flow' : 'workspace', path.relative(checkout.repository.top, realPath(file)))
    )
  }
  await assertTravels('the flow', realPath(settings.flow), around(settings.flow))
  const script = scriptOf(anchorModel(options.model ?? settings.model ?? '', process.cwd()))
  if (script !== undefined) await assertTravels("the model's script", realPath(script), around(script))
  assertSandboxMoves(known, placeOf)

  const omitted = new Set(workspace.omitted.map(({ name }) => path.join(own.top, name)))
  const artifacts = named.filter((name) => !omitted.has(fileOf(name)))
  return { ...known, custody, isNew, workspace, flow, artifacts, placeOf }
}

/** A rule about a path in the project must name the same file on the box, or what it hides would lie open there. */
function assertSandboxMoves({ settings }: Known, placeOf: Departure['placeOf']): void {
  const { read = [], write = [], hide = [] } = settings.envelope.sandbox ?? {}
  const base = placeOf(folderOf(settings)) ?? placeOf(settings.workspace) ?? ''
  for (const rule of [...read, ...write, ...hide]) {
    const place = placeOf(path.resolve(folderOf(settings), rule))
    if (place === undefined || (!path.isAbsolute(rule) && place === path.join(base, rule).replace(/\/$/, ''))) continue
    throw new Refusal(
      'bad_sandbox_path',
      `the sandbox's path "${rule}" would name another file on the box. Keep the envelope in the same repository as ` +
        'that file, and write the path relative to it.',
    )
  }
}
