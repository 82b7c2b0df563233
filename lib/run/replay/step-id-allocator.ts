import type { Json } from '../../formats/json.js'
import { numberedId, type History, type PastStep } from '../state/index.js'
import type { Encoded } from '../values/index.js'

/** The id that a call takes, and what the journal already holds under it. */
export interface Slot {
  id: string
  past?: PastStep
}

/**
 * Numbers the steps that share a parent and a name. They are numbered in the order of their calls. But branches that
 * await something outside a step can call in another order on a replay, so there a call takes the record that has
 * its input.
 */
export class StepIdAllocator {
  /** The lowest number that is free, and those above it that are not. */
  private next = 1
  private taken?: Set<number>
  private byInput?: Map<string, number[]>

  constructor(
    private readonly base: string,
    private readonly history: History,
    private readonly fingerprint: (input: Encoded) => string,
  ) {}

  /** The slot for a call, unless all the free records have other inputs. Their own callers may be yet to come. */
  match(input: Encoded, mayChange = false): Slot | undefined {
    const past = this.pastAt(this.next)
    const number = past ? this.numberOf(input) : this.next
    if (number !== undefined) return this.take(number)
    return past?.kept || (mayChange && !past?.result) ? this.take(this.next) : undefined
  }

  /** The record that a call with this input would take, if it has one. */
  peek(input: Encoded): PastStep | undefined {
    const number = this.pastAt(this.next) && this.numberOf(input)
    return number === undefined ? undefined : this.pastAt(number)
  }

  /**
   * The first free slot, for a call that matched no record. Results that need not be asked for, such as those of a
   * parent's earlier attempts, are skipped unless they are `once`.
   */
  takeUnmatched(): Slot {
    let number = this.next
    while (!this.isFree(number) || isSkipped(this.pastAt(number))) number++
    return this.take(number)
  }

  /** The slot of this record, or else the first that has none. */
  takeRecord(past: PastStep | undefined): Slot {
    let number = past ? Number(past.id.slice(this.base.length + 1)) || 1 : this.next
    while (!past && (!this.isFree(number) || this.pastAt(number))) number++
    return this.take(number)
  }

  private numberOf(input: Encoded): number | undefined {
    if (isSameJson(this.pastAt(this.next)?.comparedInput ?? null, input.json)) return this.next
    return (this.byInput ??= this.index()).get(this.fingerprint(input))?.find((each) => this.isFree(each))
  }

  private take(number: number): Slot {
    if (number === this.next) this.next++
    else (this.taken ??= new Set()).add(number)
    while (this.taken?.delete(this.next)) this.next++
    const id = numberedId(this.base, number)
    return { id, past: this.history.get(id) }
  }

  private index(): Map<string, number[]> {
    const index = new Map<string, number[]>()
    for (let number = this.next, past; (past = this.pastAt(number)); number++) {
      const key = this.fingerprint({ json: past.comparedInput })
      index.set(key, [...(index.get(key) ?? []), number])
    }
    return index
  }

  private isFree(number: number): boolean {
    return number >= this.next && !this.taken?.has(number)
  }

  private pastAt(number: number): PastStep | undefined {
    return this.history.get(numberedId(this.base, number))
  }
}

/** Whether the journal holds something for this step that would be wrong for another input. */
export function isBinding(past: PastStep): boolean {
  if (past.result !== undefined || past.answer !== undefined || past.hasUnreadAnswer) return true
  if (past.hasFinishedDescendant) return true
  return past.cutOff && (past.once || past.children.length > 0)
}

function isSameJson(a: Json, b: Json): boolean {
  return a === b || JSON.stringify(a) === JSON.stringify(b)
}

function isSkipped(past: PastStep | undefined): boolean {
  return past !== undefined && past.mayBeSkipped && !past.once && isBinding(past)
}
