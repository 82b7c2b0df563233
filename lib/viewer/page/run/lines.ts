import type { Row } from '../../api-types.js'
import { statusOf } from './row-labels.js'

/** A row with its depth in the timeline's tree. */
export interface Line {
  row: Row
  depth: number
  /** Absent if it has no steps inside. */
  isOpen?: boolean
}

export function parentOf(id: string): string {
  return id.slice(0, Math.max(0, id.lastIndexOf('/')))
}

/** The steps as a tree, parents first, without the descendants of collapsed steps. */
export function treeLines(rows: ReadonlyMap<string, Row>, collapsed: ReadonlySet<string>): Line[] {
  const childrenByParent = new Map<string, Row[]>([['', []]])
  for (const row of rows.values()) {
    const parent = parentOf(row.id)
    const siblings = childrenByParent.get(rows.has(parent) ? parent : '')
    if (siblings) siblings.push(row)
    else childrenByParent.set(parent, [row])
  }
  const lines: Line[] = []
  const add = (siblings: Row[], depth: number): void => {
    for (const row of siblings) {
      const inner = row.id === '' ? undefined : childrenByParent.get(row.id)
      const isOpen = inner && !collapsed.has(row.id)
      lines.push({ row, depth, isOpen })
      if (inner && isOpen) add(inner, depth + 1)
    }
  }
  add(childrenByParent.get('') ?? [], 0)
  return lines
}

/** The steps that have each of these words in their id, kind, status or note. */
export function searchLines(rows: ReadonlyMap<string, Row>, search: string): Line[] {
  const words = search.toLowerCase().split(/\s+/)
  return [...rows.values()].flatMap((row) => {
    const text = `${row.id} ${row.kind} ${statusOf(row)} ${row.note ?? ''}`.toLowerCase()
    return words.every((word) => text.includes(word)) ? { row, depth: 0 } : []
  })
}
