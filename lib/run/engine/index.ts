export { WALL_CLOCK, type Clock } from './clock.js'
export { currentStep, Frame, frameIfAny } from './frame.js'
export type { Ending, HookedStep, Listeners, Prompter, RunHandle, TestHooks } from './host.js'
export { Ledger } from './ledger.js'
export { Mailbox } from './mailbox.js'
export { onStop, runStopHandlers, stopHandlersOf } from './on-stop.js'
export {
  callback,
  checkOptions,
  commandWord,
  envSchema,
  modelSchema,
  onceSchema,
  positiveCount,
  retriesSchema,
  scopeOptions,
  seconds,
  titleOf,
  type Recover,
  type Retries,
  type ScopeOptions,
  type StepContext,
  type StepOptions,
} from './options.js'
export { watchOutsideWork } from './outside-work.js'
export { runStep } from './run-step.js'
export { Run, type RunParts } from './run.js'
export { step } from './step.js'
export { noteRunBegan, noteRunEnded } from './stranded.js'
export type { Answer, RunView, StepHandle, StepSpec } from './verb.js'
