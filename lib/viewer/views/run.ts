import { isObject } from '../../formats/json.js'
import {
  capsOf,
  currentStep,
  graphOf,
  isOpenQuestion,
  nearestRecorded,
  segmentsOf,
  totalSpend,
  type Reading,
  type State,
} from '../../inspect/index.js'
import { ownerElsewhere, type Waiting } from '../../run/index.js'
import type { Call, Question, RunView } from '../shapes.js'
import { callOf } from './calls.js'
import { Truncator } from './truncator.js'

const MOST_WARNINGS = 100
/** More states than this in one place make a picture that nobody can read. */
const MOST_STATES = 30

/** A run as it stands now. The time of one that is running counts up to this moment. */
export function runView(reading: Reading): RunView {
  const { header, history, settings, status, landmarks, records, folder, damage } = reading
  const now = Date.now()
  const sittings = segmentsOf(reading)
  const spend = totalSpend(history)
  const step = history.end ? history.end.step : currentStep(history)
  const running = sittings.find(({ ending }) => ending === 'running')
  const fork = landmarks.findLast((record) => record.type === 'fork')
  const warnings = landmarks.filter((record) => record.type === 'warn')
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
    breach: history.end?.breach,
    questions: openQuestions(reading).map((waiting): Question => ({ ...waiting, call: callAskedOf(reading, waiting) })),
    target: ownerElsewhere(landmarks, folder)?.target,
    sweep: header.sweep,
    forked_from: fork && { run: fork.run, step: fork.step },
    envelope_file: settings.envelope_file,
    caps: capsOf(settings.envelope),
    spend: { ...spend, seconds: spend.seconds + Math.max(0, now - (running?.from ?? now)) / 1000 },
    step_count: history.root.steps,
    sittings,
    overrides: landmarks.flatMap((record) => (record.type === 'resume' && record.override) || []),
    warnings: warnings.slice(-MOST_WARNINGS).map(({ code, message, id }) => ({ code, message, step: id })),
    warning_count: warnings.length,
    damage,
  }
}

/** A run's graph, folded until it can be read. */
export function graphView(reading: Reading): State {
  return graphOf(reading, MOST_STATES)
}

/** Of a damaged journal there are none, since the answers may lie in what cannot be read. */
function openQuestions({ history, status, damage, read }: Reading): Waiting[] {
  if (damage !== undefined || status === 'completed') return []
  if (history.end?.waiting) return history.end.waiting
  if (status === 'failed' || status === 'aborted') return []
  return [...history.root.descendants(({ result }) => !result)].filter(isOpenQuestion).map(({ id, input }) => {
    const asked = read(input)
    const schema = isObject(input) ? input.schema : undefined
    return { id, kind: 'question', message: isObject(asked) ? String(asked.question) : '', schema }
  })
}

/** Nobody should allow what they have seen only part of, so this is never cut. */
function callAskedOf({ history }: Reading, { id, message }: Waiting): Call | undefined {
  const step = history.get(id)
  if (step?.name !== 'approve' || step.parent?.kind !== 'agent') return undefined
  const [, name, input] = /^Allow (\S+) with (.*)\?$/s.exec(message) ?? []
  return name && input ? callOf(name, JSON.parse(input), new Truncator(true)) : undefined
}
