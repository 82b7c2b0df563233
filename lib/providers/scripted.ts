import { setTimeout as sleep } from 'node:timers/promises'
import { z } from 'zod'
import { parseJson } from '../formats/json.js'
import { endsIn } from '../formats/step-ids.js'
import { readText } from '../formats/text.js'
import { validate } from '../formats/validate.js'
import {
  ModelError,
  type ModelMessage,
  type Model,
  type ModelRequest,
  type Part,
  type PlayedReply,
  type Reply,
} from './model.js'

const text = z.string('it must be text in quotes')
const count = z.int('it must be a whole number, 0 or more').min(0, 'it must be a whole number, 0 or more')

const turnSchema = z
  .strictObject(
    {
      agent: text,
      reasoning: text,
      text,
      json: z.unknown(),
      calls: z.array(z.strictObject({ name: text, input: z.unknown().optional() }), 'it must be a list of calls'),
      usage: z.strictObject({ input_tokens: count, output_tokens: count }),
      delay_seconds: z.number('it must be a number of seconds').min(0, 'it must be 0 or more'),
      repeat: z.boolean('it must be true or false'),
    },
    'a turn must be an object, such as { "text": "Done." }',
  )
  .partial()

/** One reply of a scripted model. */
export type Turn = z.infer<typeof turnSchema>

/** Reads and validates a script file. An error includes the location of the mistake. */
export async function loadScript(file: string): Promise<Turn[]> {
  const document = parseJson(await readText(file), file)
  const schema = z.array(turnSchema, 'a script must be a list of turns')
  return validate(schema, document.value, { code: 'bad_script', placeOf: (path) => document.placeOf(path) })
}

/** Validates a turn that a test defines in code. */
export function checkTurn(turn: unknown): Turn {
  return validate(turnSchema, turn, { code: 'bad_script', placeOf: () => 'scriptedModel' })
}

/** A model that answers each call with the first turn that is meant for its agent and has not been played. */
export function playScript(name: string, turns: readonly Turn[], playedBefore: Iterable<number>): Model {
  const played = new Set(playedBefore)
  return {
    name,
    async generate(request): Promise<PlayedReply> {
      const index = nextTurn(turns, played, request.step)
      const turn = turns[index]
      if (!turn) {
        const message = `${name} has no turn left for ${request.step}. Add one to the script.`
        throw new ModelError('script_ended', message, { transient: false, billed: false })
      }
      played.add(index)
      try {
        return { ...(await play(turn, request)), turn: index }
      } catch (error) {
        played.delete(index)
        throw error
      }
    },
  }
}

/** The index of the first turn that has not been played and is meant for this model step's agent, or -1. */
export function nextTurn(turns: readonly Turn[], played: ReadonlySet<number>, step: string): number {
  const owner = step.slice(0, step.lastIndexOf('/'))
  // A `generate` has no agent, and goes by its own name.
  const isMeant = (agent: string): boolean => endsIn(owner, agent) || endsIn(step, agent)
  return turns.findIndex(({ agent, repeat }, at) => (repeat || !played.has(at)) && (!agent || isMeant(agent)))
}

/** Builds the reply for a turn, metered at four bytes per token and truncated at the output cap like a real one. */
export async function play(turn: Turn, request: ModelRequest): Promise<Reply> {
  const { messages, maxOutputTokens, onDelta, signal } = request
  if (turn.delay_seconds) await sleep(turn.delay_seconds * 1000, undefined, { signal })
  const answer = turn.json === undefined ? turn.text : JSON.stringify(turn.json)
  const parts: Part[] = []
  if (turn.reasoning) parts.push({ type: 'reasoning', text: turn.reasoning })
  if (answer) parts.push({ type: 'text', text: answer })
  for (const [index, { name, input = {} }] of (turn.calls ?? []).entries()) {
    parts.push({ type: 'call', id: `call_${messages.length}_${index}`, name, input })
  }
  for (const part of parts) if (part.type === 'text' || part.type === 'reasoning') onDelta?.(part)

  const wanted = turn.usage?.output_tokens ?? tokensIn([turn.reasoning, answer, turn.calls])
  const inputTokens = turn.usage?.input_tokens ?? inputTokensOf(request)
  const usage = { inputTokens, outputTokens: Math.min(wanted, maxOutputTokens) }
  return { parts, stop: wanted > maxOutputTokens ? 'length' : 'end', usage }
}

/** What a scripted model reports for a request's input. */
export function inputTokensOf({ system, tools, messages }: ModelRequest): number {
  return tokensIn([system, ...tools, ...messages.flatMap(textsOf)])
}

function textsOf(message: ModelMessage): unknown[] {
  const parts = message.role === 'assistant' ? message.parts : message.content
  return parts.map((part) => (part.type === 'call' ? [part.name, part.input] : 'text' in part ? part.text : ''))
}

function tokensIn(values: unknown[]): number {
  const texts = values.map((value = '') => (typeof value === 'string' ? value : JSON.stringify(value)))
  return Math.ceil(Buffer.byteLength(texts.join('')) / 4)
}
