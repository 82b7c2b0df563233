// Runs one scenario of a rehearsal. It is a process of its own, so that a flow which spins can be killed.
import { once } from 'node:events'
import { loadEnvelope } from '../envelope.js'
import { messageOf, StepbookError } from '../errors.js'
import type { Director } from '../run/director.js'
import { applySets } from '../run/input.js'
import { startRun } from '../run/start.js'
import { answering } from './answers.js'
import { hostileModel, isScenario, toolResultFor } from './hostile.js'
import type { Brief, Report } from './rehearse.js'
import { SkippingClock } from './skipping-clock.js'

const [brief] = (await once(process, 'message')) as [Brief]
const { scenario, flow, input, sets, model, baseUrl, answers } = brief
const tell = (report: Report): Promise<unknown> => new Promise((resolve) => process.send?.(report, resolve))

const stop = new AbortController()
const crash = new AbortController()
for (const event of ['SIGTERM', 'SIGINT', 'disconnect'])
  process.on(event, () => stop.abort('the rehearsal was stopped'))
process.on('uncaughtException', (error) => crash.abort(error))
process.on('unhandledRejection', () => undefined)

try {
  const { envelope } = await loadEnvelope(brief.envelope)
  const director: Director = {
    clock: new SkippingClock(),
    toolResult: () => toolResultFor(scenario),
    standIn(name) {
      if (name !== undefined) void tell({ model: name })
      return isScenario(scenario) ? hostileModel(scenario, envelope) : undefined
    },
    mayRun(scope, spec) {
      if (!spec.once) return true
      void tell({ onceStep: scope.id })
      void scope.refuse(new StepbookError('once_step', `stopped short of the once step ${scope.id}`))
      return false
    },
  }
  await startRun(
    flow,
    { envelope: brief.envelope, id: brief.id, dir: brief.dir, model, signal: stop.signal },
    {
      baseUrl,
      director,
      crash: crash.signal,
      prompter: answering(answers),
      inputFor: ({ schema }) => applySets(input, sets, schema),
    },
  )
} catch (error) {
  await tell({ refusal: messageOf(error) })
}
await tell({ done: true })
