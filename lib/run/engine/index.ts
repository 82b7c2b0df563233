export { Tries } from './attempts.js'
export { runStep } from './call.js'
export { onStop, runStopHandlers } from './on-stop.js'
export {
  callback,
  checkOptions,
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
  type StepSpec,
} from './options.js'
export { Run, type Ending, type Listeners, type Prompter } from './run.js'
export { currentScope, Scope } from './scope.js'
export { step } from './step.js'
export { noteRunBegan, noteRunEnded } from './stranded.js'
export { watchForStandstill } from './suspend.js'
export type { Clock, TestHooks } from './test-hooks.js'
export { Unawaited } from './unawaited.js'
