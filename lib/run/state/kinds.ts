/** What depends on the kind of a step. The engine treats all kinds alike. */
interface KindRules {
  /** Whether its body may change the workspace, so that a snapshot follows it. */
  changesFiles: boolean
  /** Whether a person may supply its result. The results of the others have a form that the runner relies on. */
  takesAnswer: boolean
  /** Whether its input has a `schema` that such an answer must fit. */
  hasAnswerSchema: boolean
  /** Whether it runs a model's tool calls. The model sees their failures, so a retry reopens only those that made it fail. */
  runsTools: boolean
  /** Whether it is one request to a model. */
  callsModel: boolean
  /** Whether all that it does is wait, so that a run may end in the middle of it and lose nothing. */
  onlyWaits: boolean
}

/** The rules for a kind that is not listed below, such as one from a later version. */
const DEFAULTS: KindRules = {
  changesFiles: true,
  takesAnswer: false,
  hasAnswerSchema: false,
  runsTools: false,
  callsModel: false,
  onlyWaits: false,
}

const KINDS = new Map<string, KindRules>([
  ['step', { ...DEFAULTS, takesAnswer: true }],
  ['item', { ...DEFAULTS, takesAnswer: true }],
  ['loop', { ...DEFAULTS, takesAnswer: true }],
  ['tool', { ...DEFAULTS, takesAnswer: true }],
  ['exec', DEFAULTS],
  ['mcp', DEFAULTS],
  ['stop', DEFAULTS],
  ['on_handoff', { ...DEFAULTS, changesFiles: false }],
  ['sleep', { ...DEFAULTS, changesFiles: false, onlyWaits: true }],
  ['receive', { ...DEFAULTS, changesFiles: false, onlyWaits: true }],
  ['ask', { ...DEFAULTS, changesFiles: false, onlyWaits: true, takesAnswer: true, hasAnswerSchema: true }],
  ['agent', { ...DEFAULTS, changesFiles: false, takesAnswer: true, runsTools: true }],
  ['tools', { ...DEFAULTS, changesFiles: false, runsTools: true }],
  ['model', { ...DEFAULTS, changesFiles: false, callsModel: true }],
])

export function rulesOf({ kind }: { kind: string }): KindRules {
  return KINDS.get(kind) ?? DEFAULTS
}
