// HTTP for the built-in providers. It loads undici, so modules that every run loads must import it dynamically.
export { bodyEncoder, type BodyEncoder } from './body.js'
export { askContextTokens } from './context-window.js'
export { readEvents, type Frame } from './events.js'
export { failureOf, httpFailure, modelError, redact, type ErrorSource } from './failures.js'
export { post, type ResponseHead } from './http.js'
