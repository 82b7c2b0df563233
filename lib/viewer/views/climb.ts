import { z } from 'zod'
import { isObject } from '../../formats/json.js'
import { summarizeClimb, cautions, chartImage, formatScore, gainText, type ClimbSummary } from '../../research/index.js'
import type { LoadedRun, PastStep } from '../../run/index.js'
import type { ClimbView } from '../api-types.js'
import type { Truncator } from './truncator.js'

/** The progress of each hill-climb that this step is or holds. */
export function climbsOf(run: LoadedRun, step: PastStep, truncator: Truncator): ClimbView[] {
  const candidates = [step, ...step.descendants()].filter(({ children }) =>
    children.some(({ name }) => name === 'setup'),
  )
  return candidates.flatMap((each) => climbOf(run, each, truncator) ?? [])
}

function climbOf(run: LoadedRun, step: PastStep, truncator: Truncator): ClimbView | undefined {
  const climb = summaryIfClimb(run, step)
  if (!climb) return undefined
  const { setup, baseline, experiments, holdout } = climb
  const trials = run.history.get(`${step.id}/climb`)?.children ?? []
  const stepOf = (number: number): string | undefined =>
    trials.find(({ result }) => isObject(result?.output) && result.output.number === number)?.id
  return {
    step: step.id,
    goal: setup.goal,
    metric: setup.metric,
    direction: setup.direction,
    chart: baseline && chartImage(climb, baseline),
    holdout: holdout && {
      score: formatScore(holdout.score),
      interval: holdout.interval?.map(formatScore),
      gain: holdout.gain && gainText(holdout.gain),
    },
    cautions: cautions(climb),
    experiments: experiments.map(({ number, parent, title, status, reason, score }) => ({
      number,
      parent,
      step: stepOf(number),
      title,
      status,
      reason: truncator.text(reason),
      score: score === undefined ? undefined : formatScore(score),
    })),
  }
}

/** A climb is made of plain steps, so it is recognized by their names and outputs. */
function summaryIfClimb({ history, records }: LoadedRun, { id }: PastStep): ClimbSummary | undefined {
  if (!history.get(`${id}/setup`) || !history.get(`${id}/publish`)) return undefined
  try {
    return summarizeClimb(records, id)
  } catch (error) {
    if (error instanceof z.ZodError) return undefined
    throw error
  }
}
