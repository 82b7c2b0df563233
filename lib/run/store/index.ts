export { assertFolder } from './address.js'
export {
  budgetsFolder,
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
  runsFolder,
  storesIn,
  worktreeOf,
} from './layout.js'
export {
  isPath,
  foldersOf,
  loadRun,
  loadStoredRun,
  locatedSettings,
  locateRun,
  namedRun,
  storedRunId,
  type LoadedRun,
} from './loaded-run.js'
export { holderOf, Lock, type Holder } from './lock.js'
export { LockedJournal } from './locked-journal.js'
export { assertOwnedHere, handoffsOf, localSettings, ownerElsewhere, type Handoff } from './ownership.js'
export { isAlive } from './process-identity.js'
export {
  checkRecords,
  headerIn,
  readerOf,
  readFailure,
  readJournalAt,
  readLazily,
  recordsOf,
  recordsOfSync,
} from './read.js'
export type {
  Content,
  InboxItem,
  JournalWriter,
  LockedRun,
  NextVisit,
  OwnInbox,
  RunStore,
  Status,
  StoreOptions,
} from './run-store.js'
export { newestFirst, relinkLatest, STATUSES, statusFrom, statusOf } from './status.js'
export { storeFor } from './store-for.js'
export { discard, emptyTrash } from './trash.js'
export { valuesIn } from './value-files.js'
