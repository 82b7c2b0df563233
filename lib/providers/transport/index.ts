// HTTP for the built-in providers. It loads undici, so modules that every run loads must import it dynamically.
export { bodyEncoder, type BodyEncoder } from './body.js'
export { askContextTokens } from './context-window.js'
export { readEvents } from './events.js'
export { excerpt, modelError, streamFailure } from './failures.js'
export { post } from './http.js'
