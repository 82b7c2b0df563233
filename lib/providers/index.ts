export { mapScriptPath, providerOf, resolveScriptPath, scriptOf, splitModelName } from './model-name.js'
export {
  ModelError,
  type Content,
  type Delta,
  type Effort,
  type JsonSchema,
  type Message,
  type Model,
  type ModelConfig,
  type ModelRequest,
  type Part,
  type PlayedReply,
  type Reply,
  type ToolCall,
  type ToolSpec,
  type Usage,
} from './model.js'
export { wireName } from './names.js'
export {
  estimateMessages,
  estimatePreamble,
  priceAdvice,
  pricingFor,
  worstCase,
  type WorstCase,
} from './pricing/index.js'
export { Models, type ModelChoice, type PricedModel, type SubstituteModel } from './resolve.js'
export { checkTurn, inputTokensOf, loadScript, nextTurn, play, type Turn } from './scripted.js'
export type { Slot } from './throttle.js'
export { KEY_VARIABLES, VENDORS } from './vendors.js'
