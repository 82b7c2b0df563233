import type { Part, Reply, ToolCall, Usage } from '../providers/index.js'

/** The output of a model step. Each kind of caller adds a few fields of its own. */
export interface ModelOutput {
  model: string
  parts: Part[]
  stop: Reply['stop']
  /** The provider's token counts, if it reported any. */
  usage?: Usage
}

/** The tool calls among a reply's parts. */
export function callsIn(parts: readonly Part[]): ToolCall[] {
  return parts.filter((part) => part.type === 'call')
}

/** A reply's text, without its reasoning, commentary, searches and tool calls. */
export function textOf(parts: readonly Part[]): string {
  return parts.map((part) => (part.type === 'text' && !part.commentary ? part.text : '')).join('')
}
