import { isObject } from '../formats/json.js'
import { ROOT, type PastStep, type StepHandle } from '../run/index.js'

/** The code of a request that its own caller gave up on. */
export const ABANDONED = 'abandoned'

/**
 * The requests that an earlier process or attempt made in one step. An SDK's tools are not steps, so they run again and
 * may lead to other requests. A request is therefore matched by its content, and one that matches nothing goes live.
 */
export class RecordedRequests {
  private readonly byDigest = new Map<unknown, PastStep[]>()
  private readonly siblings: PastStep[]
  /** Whether no two of them were in flight together, so that each may have depended on all before it. */
  private readonly wereSequential: boolean
  /** How many finished ones have not been asked for. */
  private unserved = 0
  private latestServed = 0

  constructor(
    private readonly caller: StepHandle,
    /** Whether the first request that differs ends the replay of a program that made one request at a time. */
    private readonly isStrict: boolean,
  ) {
    const { history } = caller.run
    const parent = caller.id === ROOT ? history.root : history.get(caller.id)
    this.siblings = [...(parent?.children ?? [])]
    const requests = this.siblings.filter((step) => digestOf(step) !== undefined)
    this.wereSequential = requests.every((step, at) => step.calledAt >= (requests[at - 1]?.result?.seq ?? 0))

    // Only a test's replay calls a flow or a step again once it has ended, and that must send nothing.
    const hasEnded = Boolean(parent === history.root ? history.end : parent?.result)
    for (const step of requests) {
      // An SDK's retry takes the place of the failure before it.
      const earlier = (this.byDigest.get(digestOf(step)) ?? []).filter(
        (each) => !hasSucceeded(step) || hasSucceeded(each),
      )
      const isUsable = !step.failed || hasEnded || (!history.followsFailure && wasHandled(step))
      this.byDigest.set(digestOf(step), isUsable ? [...earlier, step] : earlier)
      if (hasSucceeded(step)) this.unserved++
    }
  }

  /** The record that this request repeats, if there is one. Each is returned once. */
  take(digest: string): PastStep | undefined {
    const candidates = this.byDigest.get(digest)
    if (!candidates && this.unserved > 0) this.diverge()
    const at = Math.max(0, candidates?.findIndex(({ calledAt }) => calledAt > this.latestServed) ?? 0)
    const [step] = candidates?.splice(at, 1) ?? []
    if (step && hasSucceeded(step)) this.unserved--
    if (step && this.wereSequential) this.latestServed = step.calledAt
    return step
  }

  /** The step that has counted the tool calls of this reply, if the reply's own did not. */
  callsOf(reply: string): PastStep | undefined {
    return this.siblings.find(({ external, input }) => external && isObject(input) && input.reply === reply)
  }

  private diverge(): void {
    const endsReplay = this.isStrict && this.wereSequential
    const message =
      `A request in ${this.caller.id || 'the flow'} matches none in the journal, so ${endsReplay ? 'it and all that follow are' : 'it is'} ` +
      `sent and paid for, while ${this.unserved} recorded ${this.unserved === 1 ? 'reply is' : 'replies are'} unused. A prompt or ` +
      "a tool's result may hold the time or a random value, or a tool may have found its own earlier effects."
    this.caller.warnOnce('request_changed', message, this.caller.id)
    if (!endsReplay) return
    this.byDigest.clear()
    this.unserved = 0
  }
}

function digestOf({ external, comparedInput }: PastStep): unknown {
  return external && isObject(comparedInput) ? comparedInput.digest : undefined
}

function hasSucceeded({ result, failed }: PastStep): boolean {
  return result !== undefined && !failed
}

/** A failure that the caller went on from is part of what it did, unless the run then failed: it may be why. */
function wasHandled(step: PastStep): boolean {
  const error = step.result?.error
  return !(isObject(error) && error.code === ABANDONED) && step.followedBy() !== undefined
}
