import { count } from '../formats/numbers.js'
import { isListItem } from '../inspect/index.js'
import { parentId, type JournalRecord, type RunHandle } from '../run/index.js'

/** A list with more items than this is shown as one line per item, plus only the failures inside the items. */
export const LONG_LIST = 20

/** Counts the finished items of each running `mapSteps`, including those finished by earlier processes. */
export class ListProgress {
  private readonly lists = new Map<string, { length: number; done: Set<string> }>()

  constructor(private readonly run: RunHandle) {}

  /** Updates the counts from a record. If the record finishes a list item, returns that list's count as text. */
  note(record: JournalRecord): string | undefined {
    const { values, history } = this.run
    if (record.type === 'start' && record.kind === 'loop') {
      const items = values.recorded(record.input)
      const done = history.get(record.id)?.children.flatMap((step) => (step.result && isListItem(step) ? step.id : []))
      if (Array.isArray(items)) this.lists.set(record.id, { length: items.length, done: new Set(done) })
    }
    if (record.type !== 'step') return undefined
    this.lists.delete(record.id)
    if (!isListItem(record)) return undefined
    this.lists.get(parentId(record.id))?.done.add(record.id)
    return this.countOf(parentId(record.id))
  }

  /** A step's depth below a long list: 1 for an item, and 0 if it is not inside a long list. */
  depthInLongList(step: string): number {
    const list = [...this.lists].find(([id, { length }]) => length > LONG_LIST && step.startsWith(`${id}/`))
    return list ? step.slice(list[0].length + 1).split('/').length : 0
  }

  /** The first running list that has a finished item, with its count. */
  get headline(): string | undefined {
    const id = [...this.lists].find(([, { done }]) => done.size > 0)?.[0]
    return id && `${id} ${this.countOf(id)}`
  }

  private countOf(id: string): string | undefined {
    const list = this.lists.get(id)
    // A resume may have dropped items that were done.
    return list && `${count(Math.min(list.done.size, list.length))}/${count(list.length)} done`
  }
}
