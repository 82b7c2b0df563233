// Brings the envelope to model requests that another SDK or program makes.
export { meteredFetch } from './metered-fetch.js'
export { openGateway } from './server.js'
