import { z } from 'zod'
import { isObject } from '../../formats/json.js'
import { accountOf, cautions, chartImage, figure, type Account } from '../../research/index.js'
import type { LoadedRun, PastStep } from '../../run/index.js'
import type { ClimbView } from '../shapes.js'

/** How a hill-climb stands, if this step is one. */
export function climbOf(recording: LoadedRun, step: PastStep): ClimbView | undefined {
  const account = accountIfClimb(recording, step)
  if (!account) return undefined
  const { setup, baseline, experiments, holdout } = account
  const trials = recording.history.get(`${step.id}/climb`)?.children ?? []
  const stepOf = (number: number): string | undefined =>
    trials.find(({ result }) => isObject(result?.output) && result.output.number === number)?.id
  return {
    metric: setup.metric,
    direction: setup.direction,
    chart: baseline && chartImage(account, baseline),
    holdout: holdout && { score: figure(holdout.score), interval: holdout.interval?.map(figure) },
    cautions: cautions(account),
    experiments: experiments.map(({ number, title, status, score }) => ({
      number,
      step: stepOf(number),
      title,
      status,
      score: score === undefined ? undefined : figure(score),
    })),
  }
}

/** A climb is made of plain steps, so it is known by their names and by what they gave. */
function accountIfClimb({ history, records }: LoadedRun, { id }: PastStep): Account | undefined {
  if (!history.get(`${id}/setup`) || !history.get(`${id}/publish`)) return undefined
  try {
    return accountOf(records, id)
  } catch (error) {
    if (error instanceof z.ZodError) return undefined
    throw error
  }
}
