import '../installation.js'

export { git, mcp, net, repo, shell, skill, user } from '../tools/index.js'

export type { McpServer } from '../tools/index.js'
