import type { Row } from '../../shapes.js'

/** A row where it stands in the timeline. */
export interface Line {
  row: Row
  depth: number
  /** Absent if it has no steps inside. */
  isOpen?: boolean
}

export function parentOf(id: string): string {
  return id.slice(0, Math.max(0, id.lastIndexOf('/')))
}

/** The steps as a tree, parents first, without what is inside those that are shut. */
export function treeLines(rows: ReadonlyMap<string, Row>, shut: ReadonlySet<string>): Line[] {
  const families = new Map<string, Row[]>([['', []]])
  for (const row of rows.values()) {
    const parent = parentOf(row.id)
    const family = families.get(rows.has(parent) ? parent : '')
    if (family) family.push(row)
    else families.set(parent, [row])
  }
  const lines: Line[] = []
  const add = (family: Row[], depth: number): void => {
    for (const row of family) {
      const inner = row.id === '' ? undefined : families.get(row.id)
      const isOpen = inner && !shut.has(row.id)
      lines.push({ row, depth, isOpen })
      if (inner && isOpen) add(inner, depth + 1)
    }
  }
  add(families.get('') ?? [], 0)
  return lines
}

/** The steps that have each of these words in their id, kind, status or note. */
export function foundLines(rows: ReadonlyMap<string, Row>, search: string): Line[] {
  const words = search.toLowerCase().split(/\s+/)
  return [...rows.values()].flatMap((row) => {
    const text = `${row.id} ${row.kind} ${row.status} ${row.note ?? ''}`.toLowerCase()
    return words.every((word) => text.includes(word)) ? { row, depth: 0 } : []
  })
}
