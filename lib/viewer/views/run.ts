import { isObject } from '../../formats/json.js'
import {
  capsOf,
  currentStep,
  graphOf,
  nearestRecorded,
  segmentsOf,
  type LiveRun,
  type State,
} from '../../inspect/index.js'
import { isFinal, needsPerson, ownerElsewhere, WRAP_FLOW, type Waiting } from '../../run/index.js'
import type { Call, Question, RunView } from '../api-types.js'
import { receiversOf } from '../waits.js'
import { callOf } from './calls.js'
import { unrecordedSeconds } from './crash.js'
import { Truncator } from './truncator.js'

const MAX_WARNINGS = 100
/** More sibling states than this make a graph unreadable. */
const MAX_STATES = 30

/** The current state of a run. If it is running, its time counts up to this moment. */
export function runView(liveRun: LiveRun): RunView {
  const { header, history, settings, status, runLevelRecords, records, folder, damage } = liveRun
  const now = Date.now()
  const segments = segmentsOf(liveRun)
  const spend = history.spend
  const step = history.end ? history.end.step : currentStep(history)
  const running = segments.find(({ ending }) => ending === 'running')
  const fork = runLevelRecords.findLast((record) => record.type === 'fork')
  const owner = ownerElsewhere(runLevelRecords, folder)
  const warnings = runLevelRecords.filter((record) => record.type === 'warn')
  return {
    id: header.id,
    flow: settings.flow,
    model: settings.model,
    status,
    records: records.length,
    now,
    started_at: header.at,
    step,
    recorded_step: nearestRecorded(history, step),
    reason: history.end?.reason,
    wakes_at: history.end?.wakes_at,
    breach: history.end?.breach,
    questions: openQuestions(liveRun).map((waiting): Question => ({
      ...waiting,
      call: callToApprove(liveRun, waiting),
    })),
    receivers: damage === undefined ? receiversOf(liveRun) : [],
    target: owner?.target,
    is_copied: owner?.store,
    sweep: header.sweep,
    tags: header.tags,
    wrapped_step: settings.flow === WRAP_FLOW ? history.root.children[0]?.id : undefined,
    forked_from: fork && { run: fork.run, step: fork.step },
    envelope_file: settings.envelope_file,
    caps: capsOf(settings.envelope),
    spend: { ...spend, seconds: spend.seconds + Math.max(0, now - (running?.from ?? now)) / 1000 },
    step_count: history.root.steps,
    sittings: segments,
    unrecorded_seconds: unrecordedSeconds(liveRun),
    overrides: runLevelRecords.flatMap((record) => (record.type === 'resume' && record.override) || []),
    warnings: warnings.slice(-MAX_WARNINGS).map(({ code, message, id }) => ({ code, message, step: id })),
    warning_count: warnings.length,
    damage,
  }
}

/** A run's graph, folded until it can be read. */
export function graphView(liveRun: LiveRun): State {
  return graphOf(liveRun, MAX_STATES)
}

/** Returns none for a damaged journal, since the answers may be in the part that cannot be read. */
function openQuestions({ history, status, damage, read }: LiveRun): Waiting[] {
  if (damage !== undefined || isFinal(status)) return []
  if (history.end?.waiting) return history.end.waiting.filter(needsPerson)
  if (status === 'failed' || status === 'aborted') return []
  const open = [...history.root.descendants(({ result }) => !result)].filter(
    ({ isOpenQuestion, hasLost }) => isOpenQuestion && !hasLost,
  )
  return open.map(({ id, input, call }) => {
    const deadline = { wakes_at: call?.wakes_at, default: call?.default } as Pick<Waiting, 'wakes_at' | 'default'>
    const asked = read(input)
    const schema = isObject(input) ? input.schema : undefined
    return { id, kind: 'question', message: isObject(asked) ? String(asked.question) : '', schema, ...deadline }
  })
}

/** Never truncated, since nobody should approve a call that they have seen only part of. */
function callToApprove({ history }: LiveRun, { id, message }: Waiting): Call | undefined {
  const step = history.get(id)
  if (!step?.isApproval) return undefined
  const [, name, input] = /^Allow (\S+) with (.*)\?$/s.exec(message) ?? []
  return name && input ? callOf(name, JSON.parse(input), new Truncator(true)) : undefined
}
