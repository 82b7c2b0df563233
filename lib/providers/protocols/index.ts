// Wire formats, as functions that do no I/O.
export { lenient, maybeText, type Json } from './json.js'
export type { Draft, Prompt, Protocol, Warning } from './protocol.js'
export { PROTOCOLS } from './registry.js'
export { toolSchema } from './schemas.js'
export { textOf, toTurns } from './turns.js'
