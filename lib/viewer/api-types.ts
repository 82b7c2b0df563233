// What the server sends and the page reads.
import type { Envelope, Figures, Limits, Spend } from '../envelope.js'
import type { Json } from '../formats/json.js'
import type { Segment, State, StepNode, TranscriptEntry } from '../inspect/index.js'
import type { RemoteStatus } from '../remote/index.js'
import type { RunSpend, Status, Waiting } from '../run/index.js'

export type { Json, Limits, RemoteStatus, RunSpend, Segment, Spend, State }
type StepStatus = StepNode['status']

/** A value as plain JSON, the start of one that is long, or why it cannot be read. */
export type DisplayValue = { value: Json } | { start: string; length: number } | { fault: string }

/** All that a run's page shows, except for its steps. */
export interface RunView {
  id: string
  flow: string
  model: string | null
  status: Status
  /** How many records it has, and when this was true. */
  records: number
  now: number
  started_at: string
  /** Where it is, or where it stopped. */
  step?: string
  /** That step, or its nearest recorded ancestor if the envelope rejected it. */
  recorded_step?: string
  reason?: string
  wakes_at?: string
  breach?: Figures
  questions: Question[]
  /** One for each name of a message that it waits for. */
  receivers: Receiver[]
  target?: string | null
  /** Set if `target` is another store, and not a machine. */
  is_copied?: boolean
  sweep?: string
  tags?: Record<string, string>
  /** For a run of `stepbook wrap`: the step of its command. */
  wrapped_step?: string
  forked_from?: { run: string; step: string }
  envelope_file: string | null
  caps: Limits
  spend: RunSpend
  step_count: number
  /** The run's segments. The field's name is part of the route's API. */
  sittings: Segment[]
  /** For a crashed run: for how long after its last record its logs show that it was alive. */
  unrecorded_seconds: number
  overrides: string[]
  /** The latest of `warning_count`. */
  warnings: { code: string; message: string; step?: string }[]
  warning_count: number
  damage?: string
}

/** What the store has for a run outside its journal. */
export interface StoreView {
  /** The oldest of the messages that it has yet to read, and the name of each of them all. */
  unread: Message[]
  unread_names: string[]
  /** The step of each answer that it has yet to read. */
  answered: string[]
  /** Whether it is running, and has been asked to stop. */
  is_stopping: boolean
  budget?: SharedBudget
  /** Why the inbox or the budget could not be read. */
  fault?: string
}

/** A run's shared budget, with the totals of all its runs in the current period. */
export type SharedBudget = NonNullable<Envelope['shared_budget']> & { spent_usd: number; reserved_usd: number }

/** A message that was sent to a run. */
export interface Message {
  id: string
  name: string
  state: 'received' | 'skipped' | 'unread'
  /** When it was received or skipped, or else sent. */
  at: string
  step?: string
  value?: DisplayValue
  /** Why it was skipped. */
  reason?: string
}

/** What became of a step, where its status does not say: a command's failure, an experiment's verdict or a breach. */
export type Outcome = 'failed' | 'kept' | 'reverted' | 'rejected' | 'aborted'

/** A question or a decision that a person has yet to settle. */
export interface Question extends Waiting {
  /** The tool call that it asks permission for. */
  call?: Call
}

/** A step that waits for a message. */
export interface Receiver {
  step: string
  name: string
  /** When it times out. */
  wakes_at?: string
}

/** A step as a line of the timeline. Times are in milliseconds since 1970. */
export interface Row {
  id: string
  kind: string
  status: StepStatus
  outcome?: Outcome
  start: number
  end?: number
  seconds: number
  /** In a few words: its error, exit code, verdict, summary or spend. */
  note?: string
  /** When its wait ends, if nothing comes first. */
  wakes_at?: string
}

/** A step, or with an empty id the flow itself. */
export interface StepView extends Omit<StepNode, 'children' | 'error'> {
  input?: DisplayValue
  output?: DisplayValue
  error?: DisplayValue
  /** The error messages of its earlier attempts. */
  attempts: string[]
  /** For an agent or a model call: its turns, and how many rounds were left out at the start. */
  conversation?: { turns: Turn[]; left_out: number }
  /** For a model call that is running: what has come of its reply. */
  streamed?: Said[]
  /** Those that it and the steps inside it have received or skipped. */
  messages: Message[]
  diff?: Diff
  has_log: boolean
  /** The hill-climbs that it is or holds, and the last of them. */
  climbs: ClimbView[]
  climb?: ClimbView
  /** Whether anything was truncated that `whole` would return. */
  is_cut: boolean
}

/** One entry of an agent's conversation. */
export type Turn =
  | Said
  | { type: 'round'; step: string; number: number; status: StepStatus; model?: string; seconds: number; spend: Spend }
  | {
      type: 'call'
      step?: string
      status?: StepStatus
      outcome?: Outcome
      call: Call
      result?: string
      is_external?: boolean
    }
  | { type: 'question'; step: string; status: StepStatus; text: string; answer?: string }

/** A message, or a part of a reply. */
export interface Said {
  type: 'said'
  role: TranscriptEntry['role']
  text: string
}

/** A call to a tool, with a diff if it edits or writes a file. */
export interface Call {
  name: string
  input: DisplayValue
  diff?: Diff
}

/** A line begins with `+`, `-` or a space. Any other is a remark. */
export interface Diff {
  path: string
  lines: string[]
  /** What the lines do not show, such as that the file is new. */
  note?: string
}

/** The progress of a hill-climb. */
export interface ClimbView {
  step: string
  goal: string
  metric: string
  direction: 'maximize' | 'minimize'
  /** An SVG file, once there is a baseline. */
  chart?: string
  holdout?: { score: string; interval?: string[]; gain?: string }
  cautions: string[]
  experiments: {
    number: number
    parent: number
    step?: string
    title: string
    status: string
    reason: string
    score?: string
  }[]
}

/** The text of a log between two offsets in bytes. */
export interface LogPiece {
  text: string
  from: number
  to: number
  size: number
}

/** What a flow's launch form is made from. */
export interface FlowForm {
  name: string
  caps: Limits
  model?: string
  /** The JSON Schema of the flow's `input` export. */
  schema?: Json
}

/** The events of a run's stream. Rows come before the `run` that they belong to. */
export type RunEvent =
  | { event: 'rows'; data: Row[] }
  | { event: 'run'; data: RunView }
  | { event: 'graph'; data: State }
  | { event: 'store'; data: StoreView }
  | { event: 'fault'; data: ApiError }

/** Why a request failed. */
export interface ApiError {
  code: string
  message: string
}

/** All that an exported page holds. */
export interface Snapshot {
  run: RunView
  rows: Row[]
  graph: State
  steps: StepView[]
  logs: [string, LogPiece][]
}
