// The journal's format. docs/journal.md describes it, and fixtures/format-1 holds a run that must always resume.
import type { Charge, Figures, LoadedEnvelope, Spend } from '../../envelope.js'
import type { Json } from '../../formats/json.js'
import type { Stamped } from '../../journal.js'

/** The newest format that this version reads. */
export const NEWEST_FORMAT = 1.1

/** The format of a new run. A release that knows no shared budgets would ignore one, so it must refuse such a run. */
export function formatOf({ envelope }: Settings): number {
  return envelope.shared_budget ? 1.1 : 1
}

/** What a run is started with. A `resume` record repeats whichever of these change. */
export interface Settings extends LoadedEnvelope {
  /** The flow's absolute path, or the name of the function that a program passed. */
  flow: string
  workspace: string
  /** The folder that holds `runs`. It shows whether a run has been moved. */
  dir: string
  model: string | null
  base_url: string | null
  /** The names of the models that stand in for `model`, in order. */
  fallback_models?: string[]
  snapshots?: boolean
}

/** Whether a resume stops at a recorded step whose input has changed, or lets its record stand. */
export type OnChanged = 'refuse' | 'keep'

/** The first line of a journal. */
export interface RunEntry extends Settings {
  type: 'run'
  v: number
  id: string
  input?: Json
  /** Keeps step keys apart from those of another run with the same id. */
  nonce: string
  /** The name of the sweep that started the run. */
  sweep?: string
  /** For a run of a sweep: a hash of the flow's files as they were when it began. */
  flow_digest?: string
  snapshot?: string
  tags?: Record<string, string>
  /** What a resume does by default about a step whose input has changed. */
  on_changed?: OnChanged
  /** Set if this process sends spans, so that no later one sends them again. */
  otlp?: true
}

/** Fields that only some kinds of step have, such as `model` or `log`. */
export type Details = Record<string, Json | undefined>

/** An attempt has begun. A quick step with no effects of its own gets no such record. */
export interface StartEntry {
  type: 'start'
  id: string
  name: string
  kind: string
  input: Json
  attempt: number
  reserved?: Spend
  once?: true
  group?: true
  /** Set if another SDK or program made the call. */
  external?: true
  /** The `seq` of the last result that the flow had received at this call, if later ones are recorded before it. */
  after?: number
}

/** An attempt has failed, or was cut short, and its step is not finished. */
export interface AttemptEntry {
  type: 'attempt'
  id: string
  attempt: number
  error: Json
  spend: Charge
  /** Absent if the attempt was cut short by a stop. Such an attempt uses up none of the step's `retries`. */
  retry_in_seconds?: number
}

/** A step has called `charge`. Its attempt's own record repeats the total, so this counts only after a crash. */
export interface ChargeEntry {
  type: 'charge'
  id: string
  /** All that the attempt has charged so far. */
  spend: Spend
  /** Set if no attempt was in progress. `spend` is then this one charge, and no other record has it. */
  late?: true
}

/** A step's result: its `output` or its `error`. */
export interface StepEntry {
  type: 'step'
  id: string
  name: string
  kind: string
  input: Json
  output?: Json
  error?: Json
  /** The failed steps that `error` came from. */
  caused_by?: string[]
  ms: number
  spend: Charge
  group?: true
  external?: true
  after?: number
  /** What came of it, in a line. */
  summary?: string
  /** The commit that holds the workspace, if this step changed it. */
  snapshot?: string
}

/** Another process continues the run, with what a person has decided and the settings that have changed. */
export interface ResumeEntry extends Partial<Settings> {
  type: 'resume'
  answers?: Record<string, Json>
  reopened?: string[]
  kept?: string[]
  /** The steps whose model calls a crash cut off. What their `start` records reserved is spent, unconfirmed. */
  cut_off?: string[]
  /** The model step whose calls to tools that the envelope does not name get an error result, and are no breach. */
  refused?: string
  /** Why the envelope was changed, or those calls are no breach. */
  override?: string
  snapshot?: string
  otlp?: true
}

/** Enough of a `once` step to know it again in a fork. */
export type OnceCall = Pick<StepEntry, 'id' | 'name' | 'input'>

/** Ends the records that were copied from another run. */
export interface ForkEntry extends Settings {
  type: 'fork'
  /** That run, and the first of its steps to be redone. */
  run: string
  step: string
  /** The time that the copied records took. */
  seconds: number
  /** The once steps that took effect there, or may have, and are not among the copies. */
  once: OnceCall[]
}

/** The settings that depend on the machine. */
export type MachineSettings = Pick<Settings, 'flow' | 'workspace' | 'dir' | 'model' | 'envelope_file'>

/** Passes the run to another machine, or takes it back. Its settings are those that the run has from here on. */
export interface HandoffEntry extends MachineSettings {
  type: 'handoff'
  /** The name of the machine that now owns the run, or null if the run is back where it began. */
  target: string | null
  /** Set for a move to another store, which `target` then names. The copy there follows it with a null `target`. */
  store?: true
  /** Tells this owner from every other that the run has had. */
  transfer: string
  snapshots?: boolean
  /** What the workspace has checked out there. */
  commit?: string
  /** The command that made the workspace ready, the names of the variables that travel, and the mirror's URL. */
  setup?: string
  env?: string[]
  mirror?: string
  /** The id of a rented machine's rental, and the dollars that count against `max_usd` for it. A refund is negative. */
  rental?: string
  usd?: number
  /** Why the run was taken from an owner that could not hand it over. What that one did last may happen again. */
  override?: string
}

/** For how long this process has run. It stands where the times of the other records would not tell that. */
export interface ClockEntry {
  type: 'clock'
  seconds: number
}

/** Something that did not stop the run, and that a person should know of. */
export interface WarnEntry {
  type: 'warn'
  code: string
  message: string
  id?: string
  /** For a message or an answer that was skipped: its id, and what it held. */
  message_id?: string
  value?: Json
  /** The steps whose records stand from now on, though their inputs have changed. */
  kept?: string[]
  /** The steps that a replay no longer waits for. */
  dropped?: string[]
}

/** An open question has lost a race, or the flow has awaited it again since. */
interface RaceEntry {
  type: 'race'
  id: string
  lost: boolean
}

/** A step that cannot continue yet. */
export interface Waiting {
  id: string
  /** It waits for a person's answer, for permission to run again, for a message, or only for its time. */
  kind: 'question' | 'decision' | 'message' | 'timer'
  message: string
  /** For a message: the name that it must be sent under. */
  name?: string
  /** When it continues, whether or not anything comes. */
  wakes_at?: string
  /** The answer that a question then takes. */
  default?: Json
  /** The JSON Schema that an answer must fit. */
  schema?: Json
  /** For an approval: the call that waits for it. */
  tool?: string
  input?: Json
}

export function needsPerson({ kind }: Waiting): boolean {
  return kind === 'question' || kind === 'decision'
}

export type EndStatus = 'completed' | 'failed' | 'aborted' | 'waiting' | 'interrupted' | 'cancelled'

/** Whether a run with this status has ended for good. */
export function isFinal(status: string | undefined): boolean {
  return status === 'completed' || status === 'cancelled'
}

/** A run's totals, with the time that it has spent running. */
export interface RunSpend extends Charge {
  seconds: number
}

/** A process has ended the run. Unless its status is final, a `resume` may follow. */
export interface EndEntry {
  type: 'end'
  status: EndStatus
  spend: RunSpend
  envelope_id: string
  output?: Json
  reason?: string
  /** Where a run that did not complete had got to. */
  step?: string
  error?: Json
  caused_by?: string[]
  breach?: Figures
  waiting?: Waiting[]
  /** When a waiting run is due to continue. */
  wakes_at?: string
  /** Set if the process was told to park. */
  parked?: boolean
  /** How many `onStop` handlers a waiting run has. With none, it can be cancelled without its flow. */
  stop_handlers?: number
}

/** A record before it gets its `seq` and `at`. */
export type Entry =
  | RunEntry
  | StartEntry
  | AttemptEntry
  | ChargeEntry
  | StepEntry
  | ResumeEntry
  | ForkEntry
  | HandoffEntry
  | ClockEntry
  | RaceEntry
  | WarnEntry
  | EndEntry

/** A record as it stands in the journal. Later versions may add types and fields. */
export type Recorded<Given extends Entry> = Given & Stamped & Record<string, unknown>

/** One line of a journal. */
export type JournalRecord = Recorded<Entry>

/** The id of the message or answer that this record takes out of the inbox. A step that fails takes none. */
export function messageIdIn(record: JournalRecord): string | undefined {
  const takes = record.type === 'warn' || (record.type === 'step' && !('error' in record))
  return takes && typeof record.message_id === 'string' ? record.message_id : undefined
}

/**
 * Entries as the records that follow record number `after`. An entry may bring its own time. They are made one at a
 * time, since copying an entry reads any values that it has left on disk.
 */
export function* stamp(entries: readonly (Entry & { at?: string })[], after: number): Generator<JournalRecord> {
  const at = new Date().toISOString()
  for (const [index, entry] of entries.entries())
    yield { ...{ seq: after + index + 1, type: entry.type, at }, ...entry }
}
