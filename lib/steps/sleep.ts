import { z } from 'zod'
import { runStep } from '../run/call.js'
import { checkOptions } from '../run/options.js'
import type { Scope } from '../run/scope.js'
import { delay } from '../run/timers.js'
import { countdown } from './deadline.js'

/** A timer does not run while the machine is suspended, so a long wait looks at the clock now and then. */
const LONGEST_NAP_SECONDS = 60

const schema = z.strictObject({ seconds: z.number('it must be a number').min(0, 'it must be 0 or more') })

/** Waits as a step. Its wake time is stored, so a resume waits only for what is left. */
export function sleep(name: string, seconds: number): Promise<void> {
  checkOptions(schema, { seconds }, `sleep ${name}`)
  return sleepStep(name, seconds, { seconds })
}

/** A sleep whose length is not part of its input, so that a resume may work it out anew. */
export async function sleepStep(name: string, seconds: number, input: object | null = null): Promise<void> {
  await runStep({
    name,
    kind: 'sleep',
    input,
    durable: true,
    admit: (scope) => noteWakeTime(scope, seconds),
    async body(_input, { signal }, scope) {
      const left = countdown(scope, seconds)
      while (left() > 0) await delay(Math.min(left(), LONGEST_NAP_SECONDS), signal)
      return null
    },
  })
}

function noteWakeTime(scope: Scope, seconds: number): undefined {
  scope.note({ wakes_at: new Date(Date.now() + countdown(scope, seconds)() * 1000).toJSON() })
}
