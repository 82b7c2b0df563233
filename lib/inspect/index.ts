export { compare, compareSpend, type Comparison, type Divergence } from './compare.js'
export { runDetails, stepDetails, type RunDetails, type StepDetails } from './details.js'
export { follow } from './follow.js'
export { graphOf, type State } from './graph.js'
export { listBudgets, listRuns, type BudgetOverview } from './list-runs.js'
export { LiveJournal, LiveStoredRun, type Follower, type LiveRun } from './live.js'
export { toMermaid } from './mermaid.js'
export { toOtlp } from './otlp.js'
export { byNewest, capsOf, overviewFrom, overviewOf, type Overview } from './overview.js'
export { readJournal } from './read-journal.js'
export { segmentsOf, type Segment } from './segments.js'
export { conversationSteps, openingEntries, requestEntries, stepEntries, type TranscriptEntry } from './transcript.js'
export {
  allSteps,
  currentStep,
  isListItem,
  nearestRecorded,
  startOf,
  stepStatus,
  summarizeStep,
  type StepNode,
} from './tree.js'
