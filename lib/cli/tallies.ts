import { count } from '../formats/numbers.js'
import { isListItem } from '../inspect/index.js'
import { parentId, type JournalRecord, type RunHandle } from '../run/index.js'

/** A list with more items than this is shown as a line for each, with only what goes wrong inside them. */
export const LONG_LIST = 20

/** Counts the items that each `mapSteps` in flight has finished, those of earlier processes among them. */
export class Tallies {
  private readonly lists = new Map<string, { length: number; done: Set<string> }>()

  constructor(private readonly run: RunHandle) {}

  /** Gives the count of the list that this record finishes an item of, if it does. */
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

  /** How far below a long list a step lies: 1 for an item, and 0 if it is in no such list. */
  depthInLongList(step: string): number {
    const list = [...this.lists].find(([id, { length }]) => length > LONG_LIST && step.startsWith(`${id}/`))
    return list ? step.slice(list[0].length + 1).split('/').length : 0
  }

  /** The first list in flight to have finished an item, with its count. */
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
