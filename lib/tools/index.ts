export { git } from './git.js'
export { mcp } from './mcp.js'
export { net } from './net.js'
export { repo } from './repo.js'
export { shell } from './shell.js'
export { skill } from './skill.js'
export { user } from './user.js'

export type { McpServer } from './mcp/server.js'
