// Requests that another SDK or program has written: reading them, forwarding them, and recording their replies. It loads
// undici, so it is imported dynamically.
export { forward, forwardFree, upstreamOf, type Exchange, type Upstream, type WholeResponse } from './forward.js'
export { packBody, unpackBody } from './recording.js'
export { readRequest, type ExternalRequest } from './request.js'
export { answerWith } from './stand-in.js'
