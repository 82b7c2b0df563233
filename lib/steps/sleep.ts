import { z } from 'zod'
import { checkOptions, runStep, titleOf } from '../run/index.js'
import { deadlineOf, recordDeadline } from './deadline.js'

const schema = z.strictObject({ seconds: z.number('it must be a number').min(0, 'it must be 0 or more') })

/** Waits as a step. Its wake time is recorded, so a resume waits only for the remaining time. */
export function sleep(name: string, seconds: number): Promise<void> {
  checkOptions(schema, { seconds }, titleOf('sleep', name))
  return runStep({
    name,
    kind: 'sleep',
    input: { seconds },
    durable: true,
    admit: (step) => recordDeadline(step, seconds),
    async body(_input, _context, step) {
      await step.suspend({ wakesAt: deadlineOf(step, seconds) })
    },
  })
}
