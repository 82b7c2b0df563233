// Runs on other machines. Nothing here loads ssh2, undici or aws4fetch until a connection needs it.
export { schedulerOf, schedulerSettingsOf } from './backends/index.js'
export {
  forgetRental,
  listBills,
  reapMachines,
  runOnRental,
  runRented,
  spawnMachine,
  terminateMachine,
  type Bill,
  type RentedRunOptions,
} from './backends/lambda/commands/index.js'
export { money } from './backends/lambda/index.js'
export { serveJob, WARNING_SIGNAL, type SlurmSettings } from './backends/slurm/index.js'
export {
  backOff,
  deliver,
  fetchFrom,
  fetchRun,
  followRemote,
  handOff,
  handOffRun,
  killRemote,
  knownRunOf,
  listRemote,
  optionsOf,
  preflight,
  readKnownRun,
  remoteStatus,
  resumeRemote,
  secondsOf,
  startRequest,
  statusOn,
  variablesOf,
  withEarlierHosting,
  withHandoffPlan,
  withNewRunHandoffPlan,
  type Dirty,
  type HandOffOptions,
  type HandoffPlan,
  type KnownRun,
  type RemoteLocation,
  type RemoteRun,
  type RemoteStatus,
} from './commands/index.js'
export { fingerprintOf } from './host-key.js'
export { messageSchema, RemoteRunDir, watch, watchdogConfigSchema, type HostFacts } from './host/index.js'
export type { RemoteOptions } from './options.js'
export { Host, isVerb, serve } from './rpc/index.js'
export { addTarget, findTarget, listTargets, removeTarget, targetFile, type Target } from './targets.js'
