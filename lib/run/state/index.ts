export { History } from './history.js'
export { auxiliaryMark, baseId, depthOf, findStep, numberedId, parentId, REPORTED_LEVELS, ROOT } from './ids.js'
export { rulesOf } from './kinds.js'
export { PastStep } from './past-step.js'
export {
  formatOf,
  isFinal,
  messageIdIn,
  needsPerson,
  NEWEST_FORMAT,
  stamp,
  type ClockEntry,
  type Details,
  type EndEntry,
  type EndStatus,
  type Entry,
  type ForkEntry,
  type HandoffEntry,
  type JournalRecord,
  type MachineSettings,
  type OnceCall,
  type OnChanged,
  type Recorded,
  type ResumeEntry,
  type RunEntry,
  type RunSpend,
  type Settings,
  type StartEntry,
  type StepEntry,
  type Waiting,
  type WarnEntry,
} from './records.js'
export {
  changesBetween,
  defaultFlow,
  defaultModel,
  existingWorkspace,
  followMove,
  latestSettings,
  modelSettings,
  settingsHistory,
  settingsOnly,
} from './settings.js'
