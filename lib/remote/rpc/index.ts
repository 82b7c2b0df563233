// Calls to a host over SSH: the protocol, its client and its server.
export { Host } from './client.js'
export { isVerb, type Requests } from './protocol.js'
export { serve } from './server.js'
