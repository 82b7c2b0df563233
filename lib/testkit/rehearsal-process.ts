// Runs a rehearsal's scenarios, one at a time. It is a separate process, so that a flow that spins can be killed.
import { randomBytes } from 'node:crypto'
import { on } from 'node:events'
import { createRequire } from 'node:module'
import { setTimeout as sleep } from 'node:timers/promises'
import { loadEnvelope } from '../envelope.js'
import { messageOf, StepbookError } from '../errors.js'
import {
  applySets,
  resumeRun,
  startRun,
  TypedAnswer,
  unwrap,
  WALL_CLOCK,
  type HostOptions,
  type RunHandle,
  type TestHooks,
} from '../run/index.js'
import { cannedAnswers } from './answers.js'
import { hostileModel, isScenario, toolResultFor } from './hostile.js'
import { TestSender } from './messages.js'
import type { ScenarioRequest, ScenarioReport } from './scenario-runner.js'
import { SkippingClock } from './skipping-clock.js'

const stop = new AbortController()
for (const event of ['SIGTERM', 'SIGINT', 'disconnect'])
  process.on(event, () => stop.abort('the rehearsal was stopped'))
process.on('unhandledRejection', () => undefined)

for await (const [request] of on(process, 'message') as AsyncIterable<[ScenarioRequest]>) {
  await play(request)
  // Whatever the flow has left running would keep the process alive.
  if (stop.signal.aborted) process.kill(process.pid, 'SIGKILL')
}

async function play(request: ScenarioRequest): Promise<void> {
  const { part, flow, envelope, id, dir, workspace, input, sets, model, baseUrl, answers } = request
  const crash = new AbortController()
  const onCrash = (error: unknown): void => crash.abort(error)
  const before = footprint()
  let run: RunHandle | undefined
  process.on('uncaughtException', onCrash)
  try {
    process.chdir(workspace)
    const messages = request.messages.map(([name, text]) => ({ name, value: new TypedAnswer(text) }))
    const host: HostOptions = {
      testHooks: await hooksFor(request),
      crash: crash.signal,
      prompter: cannedAnswers(answers),
      inputFor: ({ schema }) => applySets(input, sets, schema),
      onOpen: (opened) => new TestSender(messages, WALL_CLOCK).start((run = opened)),
      baseUrl,
    }
    const { status, error } = await (part === 'rest'
      ? resumeRun(flow, { id, dir, signal: stop.signal }, host)
      : startRun(flow, { envelope, id, dir, model, signal: stop.signal }, host))
    await sendReport({
      threw: status === 'failed' && ![...unwrap(error)].some((each) => each instanceof StepbookError),
    })
  } catch (error) {
    await sendReport({ refusal: messageOf(error) })
  }
  // The runner's own timers and handles take a moment to close.
  if (footprint() !== before) await sleep(10)
  process.off('uncaughtException', onCrash)
  await sendReport({ done: run?.progress().isBusy || footprint() !== before ? 'dirty' : 'clean' })
}

/** A fingerprint of the process state that a flow can change, and that the next load of its files would see. */
function footprint(): string {
  const commonJs = Object.keys(createRequire(import.meta.url).cache).filter((file) => !file.includes('/node_modules/'))
  const globals = Reflect.ownKeys(globalThis).map(String)
  const handles = process.getActiveResourcesInfo().filter((kind) => kind !== 'CloseReq')
  return JSON.stringify([commonJs, globals, process.env, handles.sort()])
}

async function hooksFor({ scenario, part, envelope: file }: ScenarioRequest): Promise<TestHooks> {
  const { envelope } = await loadEnvelope(file)
  return {
    clock: new SkippingClock(),
    cacheKey: randomBytes(4).toString('hex'),
    toolResult: () => toolResultFor(scenario),
    standIn(name) {
      if (name !== undefined) void sendReport({ model: name })
      return isScenario(scenario) ? hostileModel(scenario, envelope) : undefined
    },
    mayRun(step) {
      const { id, once, kind } = step
      if (once) {
        void sendReport({ onceStep: id })
        void step.refuse(new StepbookError('once_step', `stopped short of the once step ${id}`))
        return false
      }
      if (part !== 'opening' || kind !== 'model') return true
      void sendReport({ modelStep: id })
      void step.refuse(new StepbookError('rehearsal', `paused at ${id}, where the scenarios part`))
      return false
    },
  }
}

function sendReport(report: ScenarioReport): Promise<unknown> {
  return new Promise((resolve) => process.send?.(report, resolve))
}
