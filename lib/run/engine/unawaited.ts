import { messageOf } from '../../errors.js'
import { clip } from '../../formats/phrases.js'
import { maskText } from '../../formats/secrets.js'
import type { PastStep } from '../state/index.js'
import type { Run } from './run.js'
import type { Scope } from './scope.js'

/** One call of a step, as its caller has treated it. */
export interface Call {
  /** The step's id. Until it has one, the id that the first step of its name would have. */
  id: string
  isAwaited: boolean
}

const CALL = Symbol('call')

// `await`, `then`, `catch` and `Promise.all` all read a promise's constructor. A subclass would see them too, but
// would make every `await` of a step take more turns than that of a plain promise.
const WATCHED: object = Object.create(Promise.prototype, {
  constructor: {
    get(this: { [CALL]?: Call }) {
      if (this[CALL]) this[CALL].isAwaited = true
      return Promise
    },
  },
}) as object

/** Sets `isAwaited` as soon as any code takes an interest in how the promise ends. */
export function watchForAwait(promise: Promise<unknown>, call: Call): void {
  Object.setPrototypeOf(Object.assign(promise, { [CALL]: call }), WATCHED)
}

/** Finds the failures that no code looked at. A flow may handle one late, so the verdict waits until it has returned. */
export class Unawaited {
  private readonly failures = new Map<string, { call: Call; message: () => string }>()

  constructor(private readonly run: Run) {}

  /** Notes that a call which was made in this scope has failed. */
  add(caller: Scope, call: Call, message: () => string): void {
    this.failures.set(call.id, { call, message })
    if (!call.isAwaited) (caller.failedCalls ??= new Set()).add(call)
  }

  /** Notes a call of a step that the journal knows. The flow may return before a recorded failure has had its turn. */
  recall(caller: Scope, call: Call, past: PastStep): void {
    if (past.failed) this.add(caller, call, () => this.recordedMessage(call.id))
    else this.failures.delete(call.id)
  }

  /** Journals a warning for each. Those inside a step that an earlier process finished are named in its record. */
  warn(): void {
    const { run, failures } = this
    const messages = new Map<string, string>()
    for (const { result } of run.history.root.descendants()) {
      if (!Array.isArray(result?.unawaited)) continue
      for (const id of result.unawaited.map(String)) if (!failures.has(id)) messages.set(id, this.recordedMessage(id))
    }
    for (const [id, { call, message }] of failures) if (!call.isAwaited) messages.set(id, message())

    for (const [id, message] of messages) {
      const why = message && ` Its error: ${clip(maskText(message), 300)}`
      run.warn(
        'unawaited_failure',
        `Step ${id} failed, and nothing awaited it. Await it, or catch its error.${why}`,
        id,
      )
    }
  }

  /** The message of a step's recorded failure, if it has one. */
  private recordedMessage(id: string): string {
    const error = this.run.history.get(id)?.result?.error
    return error === undefined ? '' : messageOf(this.run.values.recorded(error))
  }
}
