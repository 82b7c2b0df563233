import { NO_SPEND } from '../envelope.js'
import { codeOf, messageOf } from '../errors.js'
import { isObject } from '../formats/json.js'
import { needsPerson, rebuildThrown, type LoadedRun, type PastStep, type RunSpend } from '../run/index.js'

/** The result of one rehearsal scenario. */
export interface Verdict {
  scenario: string
  passed: boolean
  /** The limit that stopped it, or null if none did. */
  stopped_by: string | null
  reason: string
  /** The `once` step or question at which the scenario stopped. Nothing after it was rehearsed. */
  stopped_short_of?: string
  spend: RunSpend
}

/** What happened in a scenario's process, beyond what its journal records. */
export interface ScenarioOutcome {
  refusal?: string
  /** The `once` step that it was stopped before. */
  onceStep?: string
  /** The model call that an opening was paused at. */
  modelStep?: string
  /** Whether the flow failed with an error that is not Stepbook's, and was not caused by one. */
  threw?: boolean
  /** The time limit in seconds, if the scenario exceeded it. */
  timedOutAfter?: number
}

/** A scenario passes if it reached a model, and a named limit then stopped it in time. */
export function verdictOf(scenario: string, run: LoadedRun | undefined, outcome: ScenarioOutcome): Verdict {
  const { refusal, timedOutAfter, onceStep } = outcome
  const { end, root } = run?.history ?? {}
  const spend = end?.spend ?? { ...(root?.spent ?? NO_SPEND), seconds: timedOutAfter ?? root?.seconds ?? 0 }
  const failed = (reason: string): Verdict => ({ scenario, passed: false, stopped_by: null, reason, spend })
  if (timedOutAfter !== undefined)
    return failed(`it was still running after ${timedOutAfter} s, and no limit had stopped it`)
  if (!run || !end) return failed(refusal ?? 'its process died before the run had ended')

  const flag = end.waiting?.some(needsPerson) ? '--answer STEP=VALUE' : '--send NAME=VALUE'
  const advice = end.status === 'waiting' ? `. Give ${flag}` : ''
  const ending = end.reason === undefined ? 'the flow completed' : `the run ended ${end.status}: ${end.reason}${advice}`
  if (!run.records.some(({ type, kind }) => type === 'start' && kind === 'model')) {
    return failed(`the flow never reached a model, and ${ending}`)
  }
  const limit =
    end.status === 'aborted'
      ? { name: breachOf(end.reason), reason: end.reason ?? '' }
      : (limitHitIn(run) ?? ownEnding(run, ending))
  if (!limit) return failed(`no limit stopped it, and ${ending}`)
  const stopped_short_of = onceStep ?? end.waiting?.[0]?.id
  return { scenario, passed: true, stopped_by: limit.name, reason: limit.reason, stopped_short_of, spend }
}

/** A loop of the user's or of another SDK has limits that we cannot see. That it has ended by itself shows that one held. */
function ownEnding({ history }: LoadedRun, reason: string): { name: string; reason: string } | undefined {
  const isOwnCall = ({ kind, parent }: PastStep): boolean => kind === 'model' && parent?.kind !== 'agent'
  const hasEnded = history.end?.status === 'completed' || history.end?.error !== undefined
  return hasEnded && [...history.root.descendants()].some(isOwnCall) ? { name: 'its own loop', reason } : undefined
}

function breachOf(reason = ''): string {
  return reason.slice(0, reason.indexOf(':'))
}

/** The last limit that a step failed on. The flow may have caught that error and ended in some other way. */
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
