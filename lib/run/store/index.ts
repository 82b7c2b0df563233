export {
  assertFreeId,
  assertRunExists,
  createRunFolder,
  DEFAULT_DIR,
  dirOf,
  findRun,
  hasJournal,
  isPortable,
  journalOf,
  linkLatest,
  newRunId,
  runExists,
  runFolder,
  runIds,
  runningFolderOf,
  storesIn,
  worktreeFolder,
} from './layout.js'
export { loadRun, locatedSettings, locateRun, type LoadedRun } from './loaded-run.js'
export { holderOf, Lock, type Holder } from './lock.js'
export { LockedJournal, stamp } from './locked-journal.js'
export { isAlive } from './process-identity.js'
export {
  checkRecords,
  headerIn,
  readerOf,
  readFailure,
  readJournal,
  readLazily,
  recordsOf,
  recordsOfSync,
  recoverRun,
} from './read.js'
export { newestFirst, newestUnfinished, statusOf, type Status } from './status.js'
export { ValueStore } from './values.js'
