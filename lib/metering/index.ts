// What every model step has in common, whether an agent, a loop of the user's or another SDK makes the call.
export { assertMayCallModel, assertPriced, Meter } from './meter.js'
export { callsIn, textOf, type ModelOutput } from './model-output.js'
export { ReplyStream, streamFileOf } from './reply-stream.js'
export { RequestLog, type RecordedRequest } from './request-log.js'
export { breachFor, describeObjection, isOffered, objectionTo, READ_RESULT, WEB_SEARCH } from './tool-lists.js'
