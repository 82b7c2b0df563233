// The actual cost of a call, and its maximum cost before it is made.
export { estimateMessages, estimatePreamble, FRAMING_TOKENS, TOKENS_PER_SEARCH } from './estimate.js'
export { priceAdvice, pricingFor, type BilledCall, type Price, type Pricing } from './prices.js'
export { worstCase, type WorstCase } from './worst-case.js'
