// Wire formats, as functions that do no I/O.
export { argumentText, inputFrom, lenient, maybeNumber, maybeText, type Json } from './json.js'
export {
  endingOf,
  optionDropped,
  unknownContent,
  unusualStop,
  type Draft,
  type Prompt,
  type Protocol,
  type Warning,
} from './protocol.js'
export { PROTOCOLS } from './registry.js'
export { toolSchema, withSchemaInstruction } from './schemas.js'
export { fromWire, textOf, toTurns, type PromptTurn } from './turns.js'
export { normalizeUsage } from './usage.js'
