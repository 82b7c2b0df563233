// Verified SSH connections.
export type { Channel } from './channel.js'
export { connect, hostKeyOf } from './connect.js'
export type { Link } from './link.js'
