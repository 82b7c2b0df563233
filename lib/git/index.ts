export { configKeysOf, disarm, gitIn, inertGit, itemsOf, type Git } from './git.js'
export { AUTHOR, branchesOf, pin, pinOf, refsOf, slugOf } from './refs.js'
export { checkOutSnapshot, removeWorktree, Snapshots } from './snapshots.js'
