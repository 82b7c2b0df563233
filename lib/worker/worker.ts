import { setMaxListeners } from 'node:events'
import fs from 'node:fs'
import path from 'node:path'
import { z } from 'zod'
import { codeOf, messageOf, Refusal } from '../errors.js'
import { isObject } from '../formats/json.js'
import { validate } from '../formats/validate.js'
import { currentStep } from '../inspect/index.js'
import {
  assertCanTrace,
  callback,
  commonSchema,
  endWithoutFlow,
  followMove,
  isFinal,
  latestSettings,
  loadFlow,
  nameOf,
  openRun,
  planResume,
  positiveCount,
  storeFor,
  type CommonOptions,
  type Flow,
  type HostOptions,
  type JournalRecord,
  type NextVisit,
  type RunResult,
  type RunStore,
  type StoredRun,
  type StoreOptions,
} from '../run/index.js'
import { backoffUntil, CRASHED, crashTimes, dueAt, hasNewCrash, MAX_CRASHES } from './due.js'

const DEFAULT_CONCURRENCY = 10
/** How long a worker leaves a run that it could not resume, as for lack of a key, before it tries again. */
const RETRY_MS = 60_000

type Delta = Parameters<NonNullable<CommonOptions['onDelta']>>[0]

/** What `startWorker` takes. */
export interface WorkerOptions extends StoreOptions, Pick<CommonOptions, 'model' | 'onChanged' | 'otlp'> {
  /**
   * The flows that it knows, as they were passed to `runFlow`, or by the names that their runs have recorded. Default:
   * every flow that was started from a file, if that is still there.
   */
  flows?: readonly Flow[] | Record<string, Flow>
  /** How many runs it has going at once. Default 10. */
  concurrency?: number
  /** Aborting this hands its runs back, for the next worker to continue. */
  signal: AbortSignal
  onRecord?: (record: JournalRecord, runId: string) => void
  onDelta?: (delta: Delta, runId: string) => void
  /** Called each time that a run which it has resumed ends, if only to wait. */
  onEnd?: (result: RunResult) => void
  /** Called when a run cannot be resumed, and stays as it was, or with no id when the store is away. Default: a warning. */
  onError?: (error: unknown, runId?: string) => void
}

const flowSchema = z.custom<Flow>((flow) => typeof flow === 'string' || typeof flow === 'function' || isObject(flow))
const optionsSchema = commonSchema
  .pick({
    dir: true,
    store: true,
    model: true,
    onChanged: true,
    otlp: true,
    signal: true,
    onRecord: true,
    onDelta: true,
  })
  .extend({
    flows: z.union([z.array(flowSchema), z.record(z.string(), flowSchema)], 'it must be a list of flows'),
    concurrency: positiveCount,
    onEnd: callback,
    onError: callback,
  })
  .partial()
  .extend({ signal: commonSchema.shape.signal })

/**
 * Resumes the runs that are due, have a message or an answer, or have crashed, and parks each again when it has only to
 * wait. Any number of workers may share a store. Resolves once `signal` is aborted and its runs are handed back.
 */
export async function startWorker(options: WorkerOptions): Promise<void> {
  validate(optionsSchema, options, { code: 'bad_option', placeOf: () => 'startWorker' })
  const { concurrency = DEFAULT_CONCURRENCY } = options
  if (options.otlp) await assertCanTrace()
  const flows = options.flows && (await byName(options.flows))
  const signal = AbortSignal.any([options.signal])
  setMaxListeners(Infinity, signal)
  const store = await storeFor(options)
  const worker = new Worker(store, flows, { ...options, signal })
  await store.work((id) => worker.visit(id), { concurrency, signal, onFault: (error) => worker.report(error) })
  await Promise.all(worker.lastSpans)
}

/** Loads each flow now, so that a bad one stops the worker from starting. */
async function byName(given: NonNullable<WorkerOptions['flows']>): Promise<Map<string, Flow>> {
  const named: [string, Flow][] = isObject(given) ? Object.entries(given) : given.map((flow) => [nameOf(flow), flow])
  const flows = new Map<string, Flow>()
  for (const [name, flow] of named) {
    if ((flows.get(name) ?? flow) !== flow) {
      throw new Refusal('bad_option', `startWorker: two of its flows are named "${name}". Rename one of the functions.`)
    }
    await loadFlow(flow)
    flows.set(name, flow)
  }
  return flows
}

/** Thrown under a run's lock, to leave the run as it is. */
class NotDue extends Error {
  constructor(readonly next: NextVisit) {
    super('the run is not due')
  }
}

class Worker {
  /** By run: why it could not be resumed, so that each reason is reported once. */
  private readonly faults = new Map<string | undefined, string>()
  /** The spans of runs that have ended, while they are on their way. A slow collector must not hold up the next run. */
  readonly lastSpans = new Set<Promise<void>>()
  private readonly spanWarnings = new Set<string>()

  constructor(
    private readonly store: RunStore,
    private readonly flows: Map<string, Flow> | undefined,
    private readonly options: WorkerOptions,
  ) {}

  /** Resumes a run if it needs that, and returns when it will next. */
  async visit(id: string): Promise<NextVisit> {
    try {
      const next = await this.nextVisit(id)
      if (typeof next !== 'number' || next > Date.now() || this.options.signal.aborted) return next
      const result = await this.resume(id)
      this.faults.delete(id)
      this.tell(() => this.options.onEnd?.(result))
      return isFinal(result.status) ? 'never' : await this.nextVisit(id)
    } catch (error) {
      if (error instanceof NotDue) return error.next
      if (codeOf(error) === 'locked') return 'busy'
      if (codeOf(error) === 'no_such_run') return 'never'
      this.report(error, id)
      return codeOf(error) === 'lock_lost' ? 'busy' : Date.now() + RETRY_MS
    }
  }

  report(error: unknown, id?: string): void {
    if (this.faults.get(id) === messageOf(error)) return
    this.faults.set(id, messageOf(error))
    const { onError } = this.options
    if (onError) this.tell(() => onError(error, id))
    else
      process.emitWarning(
        `${id === undefined ? 'A worker cannot look for runs' : `Run ${id} was not resumed`}: ${messageOf(error)}`,
        { code: codeOf(error) },
      )
  }

  /** A first look, without the lock and at as little of the journal as will do. */
  private async nextVisit(id: string): Promise<NextVisit> {
    const { store } = this
    if ((await store.ownerOf(id)) !== undefined) return 'busy'
    const { records, status } = await store.outlineOf(id)
    if (status === 'running') return 'busy'
    // A fork that has not begun is still its maker's.
    if (status === 'remote' || isFinal(status) || records.at(-1)?.type === 'fork') return 'never'
    const end = records.findLast((record) => record.type === 'end')
    const next = status === 'crashed' || !end ? 0 : dueAt(end, await store.inboxOf(id).list())
    return next === 'never' || this.flowOf(records) ? next : 'elsewhere'
  }

  private resume(id: string): Promise<RunResult> {
    const { model, onChanged, otlp, signal, onRecord, onDelta } = this.options
    const options: CommonOptions = {
      model,
      onChanged,
      otlp,
      park: true,
      onRecord: onRecord && ((record) => onRecord(record, id)),
      onDelta: onDelta && ((delta) => onDelta(delta, id)),
    }
    const host: HostOptions = { handBack: signal, onLastSpans: (sent) => this.watchSpans(sent) }
    return openRun({ store: this.store, id }, options, host, async (stored) => {
      const flow = this.flowOf(stored.records)
      if (!flow) throw new NotDue('elsewhere')
      return (await this.checkDue(stored)) ?? planResume(stored, flow, options, host)
    })
  }

  private watchSpans(sent: Promise<string | undefined>): void {
    const done: Promise<void> = sent.then((warning) => {
      this.lastSpans.delete(done)
      if (warning === undefined || this.spanWarnings.has(warning)) return
      this.spanWarnings.add(warning)
      process.emitWarning(warning, { code: 'spans_lost' })
    })
    this.lastSpans.add(done)
  }

  /** The run may have changed before it was locked, so this decides. Returns a result if it has ended the run. */
  private async checkDue(stored: StoredRun): Promise<RunResult | undefined> {
    const { history, records, mailbox, locked } = stored
    const next = history.end ? dueAt(history.end, mailbox.unread) : 0
    if (next === 'never' || next > Date.now()) throw new NotDue(next)

    // A process that dies in its replay has written nothing, and only its lock tells of it.
    const hasCrashed = locked.wasAbandoned || hasNewCrash(records)
    const crashes = [...crashTimes(records, history.latestResult), ...(hasCrashed ? [Date.now()] : [])]
    if (crashes.length >= MAX_CRASHES) {
      const reason = `its process has died ${crashes.length} times in a row with no step finished, so workers leave it alone`
      return endWithoutFlow(stored, { status: 'failed', reason, step: currentStep(history) })
    }
    if (hasCrashed) await locked.appendAll([CRASHED])
    const wakesAt = backoffUntil(crashes, latestSettings(records).id)
    if (wakesAt > Date.now()) throw new NotDue(wakesAt)
    return undefined
  }

  private flowOf(records: readonly JournalRecord[]): Flow | undefined {
    const recorded = latestSettings(records)
    const { flow } = followMove(recorded, this.store.dir)
    if (this.flows) return this.flows.get(flow) ?? this.flows.get(recorded.flow)
    return path.isAbsolute(flow) && fs.existsSync(flow) ? flow : undefined
  }

  /** A fault in the program's listener must not stop the worker. */
  private tell(call: () => unknown): void {
    void new Promise((resolve) => resolve(call())).catch((error: unknown) => {
      process.emitWarning(`A worker's listener threw: ${messageOf(error)}`, { code: 'listener_failed' })
    })
  }
}
