export { assertFlowIs, DIGEST_VARIABLE, flowDigest } from './flow-digest.js'
export { loadFlow, nameOf, parseInput, recordedFlow, WRAP_FLOW, type Flow, type LoadedFlow } from './flow.js'
export { applySets } from './input.js'
export { BUNDLE_URL } from './own-code.js'
