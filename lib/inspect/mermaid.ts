import { clip } from '../formats/phrases.js'
import type { State } from './graph.js'

/** A run's graph as a Mermaid flowchart. A state with others inside it is a box around them. */
export function toMermaid(run: State): string {
  let nodes = 0
  const classes: string[] = []

  function draw({ states, edges }: State, indent: string): { lines: string[]; ids: Map<string, string> } {
    const ids = new Map(states.map(({ name }) => [name, `s${++nodes}`]))
    const isBox = new Map(states.map(({ name, states: inner }) => [name, inner.length > 0]))
    const lines = states.flatMap((state) => {
      const id = ids.get(state.name)
      if (state.current || state.failed === state.count)
        classes.push(`  class ${id} ${state.current ? 'current' : 'failed'}`)
      if (!isBox.get(state.name)) return `${indent}${id}["${labelOf(state)}"]`
      return [
        `${indent}subgraph ${id}["${labelOf(state)}"]`,
        `${indent}  direction TB`,
        ...draw(state, `${indent}  `).lines,
        `${indent}end`,
      ]
    })
    for (const { from, to, count } of edges) {
      // Mermaid draws a loop on a box badly, and the box's own count says as much.
      if (from === to && isBox.get(from)) continue
      lines.push(`${indent}${ids.get(from)} -->${count > 1 ? `|"×${count}"|` : ''} ${ids.get(to)}`)
    }
    return { lines, ids }
  }

  const { lines, ids } = draw(run, '  ')
  const ending = `  outcome(["${escape(run.kind)}"])`
  const last = run.last === undefined ? [] : [`  ${ids.get(run.last)} --> outcome`]
  const styles = ['  classDef failed stroke:#d33,stroke-width:2px', '  classDef current stroke:#e90,stroke-width:3px']
  return ['flowchart TB', ...lines, ending, ...last, ...(classes.length > 0 ? [...styles, ...classes] : [])].join('\n')
}

function labelOf({ name, count, failed }: State): string {
  return (
    escape(clip(name || '(no name)', 60)) + (count > 1 ? ` ×${count}` : '') + (failed > 0 ? `, ${failed} failed` : '')
  )
}

/** A name may come from a model, so all but letters, digits and a few marks is written as an entity. */
function escape(text: string): string {
  const entity = (character: string): string => `#${/\p{C}/u.test(character) ? 0xfffd : character.codePointAt(0)};`
  // Even inside quotes, Mermaid looks for `direction`, and version 11 for Markdown's lists, rules and links.
  return text.replace(/[^\p{L}\p{N} .-]|(?<=direction) |(?<=^ *)-|(?<=^ *\d+|www)\./giu, entity)
}
