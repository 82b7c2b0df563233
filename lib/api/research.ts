import '../installation.js'

export { hillClimb, metrics, readTable, scriptContract, splitData } from '../research/index.js'

export type {
  ClimbOptions,
  ClimbResult,
  Contract,
  DataSplit,
  Metric,
  SearchTree,
  Violation,
} from '../research/index.js'
