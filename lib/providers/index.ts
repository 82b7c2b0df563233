export { isAiSdkModel } from './ai-sdk/index.js'
export { endpointOf } from './endpoint.js'
export type { Exchange, ExternalRequest, Upstream, WholeResponse } from './external/index.js'
export { loadExternal } from './load-external.js'
export { base64Of } from './media.js'
export { mapScriptPath, providerOf, resolveScriptPath, scriptOf, splitModelName } from './model-name.js'
export {
  ModelError,
  type Content,
  type Delta,
  type Effort,
  type JsonSchema,
  type ModelMessage,
  type Model,
  type ModelConfig,
  type ModelRequest,
  type Part,
  type PlayedReply,
  type Reply,
  type ToolCall,
  type ToolChoice,
  type ToolSpec,
  type Usage,
} from './model.js'
export { wireName } from './names.js'
export {
  estimateMessages,
  estimatePreamble,
  FRAMING_TOKENS,
  priceAdvice,
  pricingFor,
  TOKENS_PER_SEARCH,
  worstCase,
  type WorstCase,
} from './pricing/index.js'
export {
  listOfModels,
  Models,
  nameOfModel,
  type ModelChoices,
  type PricedModel,
  type SubstituteModel,
} from './resolve.js'
export { checkTurn, inputTokensOf, loadScript, nextTurn, play, type Turn } from './scripted.js'
export type { Slot } from './throttle.js'
export { freePathIn, KEY_VARIABLES, providerAt, VENDORS } from './vendors.js'
