export { cancelRun } from './cancel.js'
export { copyRun } from './copy.js'
export type { RunResult } from './drive.js'
export { forkRun } from './fork.js'
export { prepareModels, unknownPrice } from './models.js'
export { assertCanTrace, endWithoutFlow, openRun, type StoredRun } from './open-run.js'
export { commonSchema, type CommonOptions, type HostOptions, type RunOptions } from './options.js'
export { headerOf, planFlow, planInput, planRun, type RunPlan } from './plan.js'
export {
  envelopeToResumeUnder,
  planResume,
  replyWithUnnamedCall,
  resumeFlow,
  resumeRun,
  type ResumeOptions,
} from './resume.js'
export { answerQuestion, interruptRun, sendMessage } from './send.js'
export { enqueueFlow, runFlow, startRun } from './start.js'
