export { Census } from './census.js'
export { planPrune, type Plan, type Removal, type Selection } from './plan.js'
export { finishEarlierPrune, removeRuns } from './remove.js'
