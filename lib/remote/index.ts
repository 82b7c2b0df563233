export type { RemoteOptions } from './options.js'
export { addTarget, findTarget, listTargets, removeTarget, type Target } from './targets.js'
