import { AssertionError } from 'node:assert'
import { checkTurn, ModelError, nextTurn, play, type Model, type ModelRequest, type Turn } from '../providers/index.js'

/** A turn as in a script file, just its text, or a function that receives the request and returns either. */
export type ScriptedTurn = Turn | string | ((request: ModelRequest) => Turn | string | Promise<Turn | string>)

/** A model that remembers what it was sent, and which of its turns it has played. */
export interface ScriptedModel extends Model {
  /** Every request that it received, in order. */
  readonly requests: ModelRequest[]
  /** Throws if a turn threw, if it was called with no turn left, or if a turn was not played. `testFlow` calls this. */
  assertDone(): void
}

/**
 * A model for tests. Each call gets the first turn that is meant for its agent and has not been played, and a call that
 * a resume repeats gets its own turn again. A function may assert on its request, or throw a `ModelError` to fail the call.
 */
export function scriptedModel(script: readonly ScriptedTurn[]): ScriptedModel {
  const turns = script.map((turn) => (typeof turn === 'function' ? turn : asTurn(turn)))
  const played = new Map<string, number>()
  const requests: ModelRequest[] = []
  // A flow may catch these errors, and the test must still fail.
  const errors: unknown[] = []

  function turnFor({ step, attempt }: ModelRequest): (typeof turns)[number] {
    const call = `${attempt} ${step}`
    const plain = turns.map((turn) => (typeof turn === 'function' ? {} : turn))
    const index = played.get(call) ?? nextTurn(plain, new Set(played.values()), step)
    const turn = turns[index]
    if (!turn)
      throw new AssertionError({ message: `the scripted model has ${turns.length} turns, and none left for ${step}.` })
    played.set(call, index)
    return turn
  }

  return {
    name: 'scripted:test',
    requests,
    async generate(request) {
      requests.push(request)
      try {
        const turn = turnFor(request)
        return await play(typeof turn === 'function' ? asTurn(await turn(request)) : turn, request)
      } catch (error) {
        if (!(error instanceof ModelError) && !request.signal.aborted) errors.push(error)
        throw error
      }
    },
    assertDone() {
      if (errors.length > 0) throw errors[0]
      const used = new Set(played.values())
      const unused = turns.flatMap((turn, index) =>
        used.has(index) || ('repeat' in turn && turn.repeat) ? [] : index + 1,
      )
      if (unused.length === 0) return
      throw new AssertionError({ message: `these turns of the scripted model were not played: ${unused.join(', ')}.` })
    },
  }
}

export function isScripted(model: Model): model is ScriptedModel {
  return 'assertDone' in model
}

function asTurn(turn: Turn | string): Turn {
  return typeof turn === 'string' ? { text: turn } : checkTurn(turn)
}
