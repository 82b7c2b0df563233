import { NO_SPEND } from '../envelope.js'
import { codeOf, messageOf } from '../errors.js'
import { isObject } from '../formats/json.js'
import { rebuildThrown, type LoadedRun, type RunSpend } from '../run/index.js'

/** How one scenario of a rehearsal went. */
export interface Verdict {
  scenario: string
  passed: boolean
  /** The limit that stopped it, or null if none did. */
  stopped_by: string | null
  reason: string
  /** The `once` step or the question that it went on to, and beyond which nothing was rehearsed. */
  stopped_short_of?: string
  spend: RunSpend
}

/** What befell a scenario's process, beyond what its journal says. */
export interface Fate {
  refusal?: string
  /** The `once` step that it was not let into. */
  onceStep?: string
  /** The model call that an opening was paused at. */
  modelStep?: string
  /** Whether the flow failed with an error that is not Stepbook's, and was not caused by one. */
  threw?: boolean
  /** The time that it was allowed, if it took longer. */
  overran?: number
}

/** A scenario passes if it reached a model, and a named limit then stopped it in time. */
export function verdictOf(scenario: string, recording: LoadedRun | undefined, fate: Fate): Verdict {
  const { refusal, overran, onceStep } = fate
  const { end, root } = recording?.history ?? {}
  const spend = end?.spend ?? { ...(root?.spent ?? NO_SPEND), seconds: overran ?? root?.seconds ?? 0 }
  const failed = (reason: string): Verdict => ({ scenario, passed: false, stopped_by: null, reason, spend })
  if (overran !== undefined) return failed(`it was still running after ${overran} s, and no limit had stopped it`)
  if (!recording || !end) return failed(refusal ?? 'its process died before the run had ended')

  const advice = end.status === 'waiting' ? '. Give --answer STEP=VALUE' : ''
  const ending = end.reason === undefined ? 'the flow completed' : `the run ended ${end.status}: ${end.reason}${advice}`
  if (!recording.records.some(({ type, kind }) => type === 'start' && kind === 'model')) {
    return failed(`the flow never reached a model, and ${ending}`)
  }
  const limit =
    end.status === 'aborted' ? { name: breachOf(end.reason), reason: end.reason ?? '' } : limitHitIn(recording)
  if (!limit) return failed(`no limit stopped it, and ${ending}`)
  const stopped_short_of = onceStep ?? end.waiting?.[0]?.id
  return { scenario, passed: true, stopped_by: limit.name, reason: limit.reason, stopped_short_of, spend }
}

function breachOf(reason = ''): string {
  return reason.slice(0, reason.indexOf(':'))
}

/** The last limit that a step failed on. The flow may have caught it, and gone on to an ending of its own. */
function limitHitIn({ records, read }: LoadedRun): { name: string; reason: string } | undefined {
  const hits = records.flatMap((record) => {
    if (record.type !== 'step' || record.error === undefined || record.kind === 'tool') return []
    const error = rebuildThrown(read(record.error))
    const name = limitNamed(error, record.kind)
    return name === undefined ? [] : { name, reason: messageOf(error) }
  })
  return hits.at(-1)
}

function limitNamed(error: unknown, kind: string): string | undefined {
  const code = codeOf(error)
  if (code === 'limit')
    return isObject(error) && error.limitsOf ? `limits (${breachOf(messageOf(error))})` : 'maxRounds'
  if (code === 'truncated') return 'maxOutputTokens'
  if (code === 'timeout' && kind === 'model') return 'provider timeout'
  return code === 'context_overflow' && kind === 'agent' ? 'context window' : undefined
}
