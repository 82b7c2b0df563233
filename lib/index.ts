import './installation.js'

export { z } from 'zod'

export { agent, generate, runTools, tool } from './agent/index.js'
export { StepbookError } from './errors.js'
export { meteredFetch } from './gateway/index.js'
export { listRuns, readJournal } from './inspect/index.js'
export { ModelError } from './providers/index.js'
export { answerQuestion, cancelRun, enqueueFlow, onStop, resumeFlow, runFlow, sendMessage, step } from './run/index.js'
export { ask, exec, mapSteps, onHandoff, pollUntil, receive, repeatUntil, retryUntil, sleep } from './steps/index.js'
export { startWorker } from './worker/index.js'

export type { AgentOptions, Generated, GenerateOptions, Message, Tool } from './agent/index.js'
export type { Envelope, Limits, Spend } from './envelope.js'
export type { Overview } from './inspect/index.js'
export type { Model, ModelConfig, ModelMessage, ModelRequest, Reply } from './providers/index.js'
export type {
  Flow,
  JournalRecord,
  ResumeOptions,
  RunOptions,
  RunResult,
  StepContext,
  StepOptions,
} from './run/index.js'
export type { ExecResult } from './sandbox/index.js'
export type { ExecOptions } from './steps/index.js'
export type { WorkerOptions } from './worker/index.js'
