import { z } from 'zod'
import { checkOptions, runStep, titleOf } from '../run/index.js'
import { countdown } from './deadline.js'

const schema = z.strictObject({ seconds: z.number('it must be a number').min(0, 'it must be 0 or more') })

/** Waits as a step. Its wake time is stored, so a resume waits only for what is left. */
export function sleep(name: string, seconds: number): Promise<void> {
  checkOptions(schema, { seconds }, titleOf('sleep', name))
  return runStep({
    name,
    kind: 'sleep',
    input: { seconds },
    durable: true,
    admit(scope) {
      scope.note({ wakes_at: new Date(scope.run.clock.now() + countdown(scope, seconds)() * 1000).toJSON() })
      return undefined
    },
    body: (_input, _context, scope) => scope.run.clock.wait(countdown(scope, seconds)(), scope),
  })
}
