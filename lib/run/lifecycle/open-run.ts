import { messageOf } from '../../errors.js'
import { listOf } from '../../formats/phrases.js'
import { Snapshots } from '../../git/index.js'
import { Mailbox, Run, type Ending, type Listeners, type RunHandle, type RunParts } from '../engine/index.js'
import {
  History,
  latestSettings,
  rulesOf,
  type EndEntry,
  type JournalRecord,
  type Settings,
  type WarnEntry,
} from '../state/index.js'
import { runFolder, type LockedRun, type RunStore } from '../store/index.js'
import type { Tracer } from '../traces/tracer.js'
import type { ValueStore } from '../values/index.js'
import { drive, resultOf, type RunResult } from './drive.js'
import type { CommonOptions, HostOptions } from './options.js'
import { watchForUnmeteredSpend } from './unmetered.js'

/** What the store holds of a run, once it is locked. For a new run that is nothing. */
export interface StoredRun {
  history: History
  /** Only the records that the history does not stand in for: all but starts, and results of steps other than models'. */
  records: JournalRecord[]
  /** The steps whose model calls a crash cut off. */
  modelCallsInFlight: string[]
  values: ValueStore
  folder: string
  mailbox: Mailbox
  locked: Pick<LockedRun, 'wasAbandoned' | 'appendAll'>
}

/** How to continue from there. */
export interface Opening extends RunParts {
  /** Calls the flow with its input. */
  main: () => unknown
  snapshots?: Snapshots
  /** Ends the run before the flow is called. */
  ending?: Ending
}

/**
 * The one way in which a run is opened, whether to start, resume, fork or replay it: lock it, read it, let `prepare`
 * decide how to continue, drive the flow to an end, and release the lock. `prepare` may refuse, which leaves the run as
 * it was, or return a result if there is nothing to do.
 */
export async function openRun(
  { store, id, isNew = false }: { store: RunStore; id: string; isNew?: boolean },
  options: Pick<CommonOptions, 'signal' | 'onRecord' | 'onDelta' | 'park' | 'otlp'>,
  host: HostOptions,
  prepare: (stored: StoredRun) => Opening | RunResult | Promise<Opening | RunResult>,
): Promise<RunResult> {
  const tracer = options.otlp ? await newTracer() : undefined
  const history = new History([])
  const records: JournalRecord[] = []
  const take = (record: JournalRecord): void => {
    history.apply(record)
    tracer?.takeEarlier(record)
    if (record.type !== 'start' && (record.type !== 'step' || rulesOf(record).callsModel)) records.push(record)
  }
  const locked = await (isNew ? store.create(id) : store.open(id, take))
  let mailbox: Mailbox | undefined
  try {
    const { values, folder } = locked
    const modelCallsInFlight = history.closeSegment()
    mailbox = await Mailbox.open(locked.inbox, history)
    const opening = await prepare({ history, records, modelCallsInFlight, values, folder, mailbox, locked })
    if ('status' in opening) {
      await locked.tidy()
      return opening
    }

    const { snapshots, ending, main } = opening
    const [first] = opening.entries
    if (snapshots) locked.createFolder()
    if (first && snapshots) Object.assign(first, { snapshot: await snapshots.take() })
    if (first && tracer) Object.assign(first, { otlp: true })
    const run: Run = new Run({ store, locked, mailbox }, opening, {
      listeners: tracer ? withTracer(options, tracer) : options,
      park: options.park,
      prompter: host.prompter,
      testHooks: host.testHooks,
      snapshotAfter: snapshots && ((step, kind) => snapshotAfter(run, snapshots, step, kind)),
    })
    if (isNew) markLatest(store, run, id)
    else for (const { code, message } of locked.warnings) run.warn(code, message)
    if (locked.previousMachine !== undefined) warnOfFilesLeft(run, locked.previousMachine)
    if (ending) run.stop(ending)
    watchForUnmeteredSpend(run)
    tracer?.start(run)
    host.onOpen?.(run)
    return await drive(run, main, { ...host, signal: options.signal })
  } finally {
    await mailbox?.close()
    await locked.release()
    if (tracer) await closeTracer(tracer, host)
  }
}

/** Refuses the `otlp` option if the environment names no collector, or names one wrongly. */
export async function assertCanTrace(): Promise<void> {
  await (await newTracer()).close()
}

/** Only a run that sends spans loads the code for that. */
async function newTracer(): Promise<Tracer> {
  return new (await import('../traces/tracer.js')).Tracer()
}

function withTracer({ onRecord, onDelta }: Listeners, tracer: Tracer): Listeners {
  return {
    onDelta,
    onRecord(record) {
      // The program's listener may change the record that it is given.
      tracer.take(onRecord ? structuredClone(record) : record)
      return onRecord?.(record)
    },
  }
}

/** The span of the run itself ends with its last record, so a warning about that comes too late for the journal. */
async function closeTracer(tracer: Tracer, { onLastSpans }: HostOptions): Promise<void> {
  if (onLastSpans) return onLastSpans(tracer.close())
  const warning = await tracer.close()
  if (warning !== undefined) process.emitWarning(warning, { code: 'spans_lost' })
}

/** For `prepare`: ends a run from its journal alone. */
export async function endWithoutFlow(
  { history, records, values, locked }: StoredRun,
  ending: Pick<EndEntry, 'status' | 'reason' | 'step'>,
  warnings: WarnEntry[] = [],
): Promise<RunResult> {
  const { id, envelope_id } = latestSettings(records)
  const end: EndEntry = { type: 'end', ...ending, spend: history.spend, envelope_id }
  await locked.appendAll([...warnings, end])
  return resultOf(id, end, values)
}

/** Marks a run as the store's latest, or warns that it could not. */
export function markLatest(store: RunStore, run: RunHandle, id = run.id): void {
  try {
    store.markLatest(id)
  } catch (error) {
    run.warn('no_latest_link', `The "latest" link was not updated: ${messageOf(error)}`)
  }
}

/** Only the journal is in a database. What a command or a file tool has written stays where it ran. */
function warnOfFilesLeft(run: Run, machine: string): void {
  const writers = [...run.history.root.descendants()].filter(
    ({ kind, call }) => kind === 'exec' || call?.wrote !== undefined,
  )
  if (writers.length === 0) return
  const steps = listOf(writers.map(({ id }) => id))
  run.warn(
    'files_left_behind',
    `This run was last on ${machine}. The files that ${steps} changed, and any logs, did not come with it.`,
  )
}

/** The recorder of the workspace, if the run takes snapshots. Refuses a workspace that is not in git. */
export async function snapshotsOf({ snapshots, workspace, dir }: Settings, id: string): Promise<Snapshots | undefined> {
  return snapshots ? Snapshots.open(workspace, id, runFolder(dir, id)) : undefined
}

/** A failure is only a warning: it should not cost a step its result. */
async function snapshotAfter(run: Run, snapshots: Snapshots, step: string, kind: string): Promise<string | undefined> {
  try {
    return rulesOf({ kind }).changesFiles ? await snapshots.take() : undefined
  } catch (error) {
    const message = `The workspace was not recorded, so a fork may get older files: ${messageOf(error)}`
    run.warn('snapshot_failed', message, step)
    return undefined
  }
}
