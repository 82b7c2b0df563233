import { endsIn } from '../formats/step-ids.js'
import type { Prompter } from '../run/index.js'

/**
 * A prompter with canned answers. An answer applies to every question whose id ends in its key, and a key with no `#2`
 * suffix matches every repeat. A question with no answer, or whose answer was rejected, keeps waiting.
 */
export function cannedAnswers(answers: Record<string, unknown>): Prompter {
  const asked = new Set<string>()
  return ({ id }) => {
    const keys = Object.keys(answers).sort((a, b) => b.length - a.length)
    const key = asked.has(id) ? undefined : keys.find((each) => endsIn(id, each))
    asked.add(id)
    const answer = key === undefined ? undefined : answers[key]
    return Promise.resolve(typeof answer === 'string' || answer === undefined ? answer : JSON.stringify(answer))
  }
}
