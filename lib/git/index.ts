// Everything that runs git for the runner, the sandbox, research and remote. No hook or filter of a repository runs.
export { advanceBranch, updateRunRefs } from './branches.js'
export { checkoutAround, trackedAmong, type Checkout } from './checkout.js'
export {
  checkoutStateSchema,
  commitSchema,
  commitsOf,
  committedState,
  withAllChanges,
  withChanges,
  withSnapshot,
  type CheckoutState,
} from './checkout-state.js'
export { checkOutFolder, CHECKOUTS, commitAsRoot, commitFolder, type FolderCommit } from './folders.js'
export { configKeysOf, disableFiltersAndHooks, gitIn, itemsOf, succeeds, type Git } from './git.js'
export { applyLocalSettings, localSettingsOf, localSettingsSchema } from './local-settings.js'
export {
  countUnbranched,
  deleteRefs,
  gitDataAround,
  refsUnder,
  registrationOf,
  uncommittedAmong,
  unregisterWorktree,
} from './private-data.js'
export { branchesOf, refsOf, slugOf } from './refs.js'
export { findCommitted, locateRepository, Repository } from './repository.js'
export { restoreCheckout, restoreWorktree } from './restore.js'
export { checkOutSnapshot, removeWorktree, Snapshots } from './snapshots.js'
export { changesIn, dirtyPathsIn, ignoredIn, leftBehind, type Change } from './working-tree.js'
