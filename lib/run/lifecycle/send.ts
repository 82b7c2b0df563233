// How anyone but its owner reaches a run: by leaving something in its inbox.
import { randomUUID } from 'node:crypto'
import { z } from 'zod'
import { messageOf, Refusal } from '../../errors.js'
import { count } from '../../formats/numbers.js'
import { validate } from '../../formats/validate.js'
import { TypedAnswer, validAnswer } from '../replay/index.js'
import { findStep, History, isFinal, type PastStep } from '../state/index.js'
import { storeFor, type Content, type InboxItem, type RunStore, type StoreOptions } from '../store/index.js'
import { encode } from '../values/index.js'
import { commonSchema } from './options.js'

const MAX_UNREAD = 1000

const text = z.string('it must be text').min(1, 'it must not be empty')
const argumentsSchema = z.strictObject({
  id: text,
  name: z.string('it must be text').optional(),
  options: commonSchema
    .pick({ dir: true, store: true })
    .extend({ key: text.max(256, 'it may have up to 256 characters') })
    .partial(),
})

/**
 * Leaves a message for a run's `receive(name)`, at any time before the run has ended for good. It is durable once this
 * resolves. A message whose `key` the run has had before is dropped, so with a key it is safe to send again.
 */
export async function sendMessage(
  id: string,
  name: string,
  value: unknown,
  options: StoreOptions & { key?: string } = {},
): Promise<void> {
  const store = await storeWithRun('sendMessage', { id, name, options })
  await deliver(store, id, { type: 'message', name, ...contentOf(value, 'the message'), ...stamp(options.key) })
}

/**
 * Answers a question or an approval, whether the run is going or stopped. `step` is its id, or an ending of just one
 * open question's id. The answer is durable once this resolves, and one that does not fit the question is refused.
 */
export async function answerQuestion(
  id: string,
  step: string,
  value: unknown,
  options: StoreOptions = {},
): Promise<void> {
  const store = await storeWithRun('answerQuestion', { id, name: step, options })
  await assertReachable(store, id)
  // The inbox is read first: an answer that leaves it is in the journal by then.
  const unread = await store.inboxOf(id).list()
  const history = new History(await store.read(id))
  const question = findStep(step, openQuestions(history), 'an open question')
  if (unread.some((item) => item.type === 'answer' && item.step === question.id && !history.messageIds.has(item.id))) {
    throw new Refusal('already_answered', `${question.id} has an answer already, which the run has yet to read.`)
  }
  const deadline = question.call?.wakes_at
  if (typeof deadline === 'string' && Date.parse(deadline) < Date.now()) {
    throw new Refusal('late_answer', `the time to answer ${question.id} ran out at ${deadline}.`)
  }
  const answer = validAnswer(question, value, await store.valuesOf(id))
  await deliver(store, id, { type: 'answer', step: question.id, ...contentOf(answer, 'the answer'), ...stamp() })
}

/** Asks the process that has a run to end it as `interrupted`, as Ctrl-C would. */
export async function interruptRun(store: RunStore, id: string): Promise<void> {
  const status = await store.statusOf(id)
  if (status !== 'running') throw new Refusal('not_running', `run ${id} is not running: it is ${status}.`)
  await store.inboxOf(id).add({ type: 'interrupt', ...stamp() })
}

/** Checks the arguments of a call, and returns the store if it has the run. */
export async function storeWithRun(
  caller: string,
  given: { id: string; name?: string; options: StoreOptions },
): Promise<RunStore> {
  validate(argumentsSchema, given, { code: 'bad_option', placeOf: () => caller })
  const store = await storeFor(given.options)
  await store.find(given.id, { exact: true })
  return store
}

export function stamp(id: string = randomUUID()): Pick<InboxItem, 'id' | 'at'> {
  return { id, at: new Date().toISOString() }
}

/** Refuses a run that another machine has, or that has ended for good. */
export async function assertReachable(store: RunStore, id: string): Promise<void> {
  const status = await store.statusOf(id)
  if (status === 'remote') {
    throw new Refusal(
      'remote_run',
      `run ${id} is on another machine or in another store. Reach it there, or bring it back.`,
    )
  }
  if (isFinal(status)) throw new Refusal('run_ended', `run ${id} is ${status}, so nothing more reaches it.`)
}

async function deliver(store: RunStore, id: string, item: InboxItem): Promise<void> {
  const inbox = store.inboxOf(id)
  try {
    await assertReachable(store, id)
    if ((await inbox.count()) >= MAX_UNREAD) {
      throw new Refusal('inbox_full', `run ${id} has ${count(MAX_UNREAD)} unread messages. Let it read some first.`)
    }
    await inbox.add(item)
    // An owner reads the inbox once more after its last record. So it finds this item, or this finds that record.
    await assertReachable(store, id)
  } catch (error) {
    // The run may have ended with this very message, or with an earlier one that had its key.
    const mayHaveIt = error instanceof Refusal && error.code === 'run_ended'
    if (!mayHaveIt || !new History(await store.read(id)).messageIds.has(item.id)) throw error
  }
}

/** The questions that an answer would reach. One that has lost a race may be awaited again, unless it has been asked anew. */
function openQuestions({ root }: History): PastStep[] {
  const open = [...root.descendants(({ result }) => !result)].filter(({ isOpenQuestion }) => isOpenQuestion)
  const isAskedAnew = ({ name, parent, calledAt }: PastStep): boolean =>
    Boolean(parent?.children.some((other) => other.name === name && other.calledAt > calledAt))
  return open.filter((step) => !step.hasLost || !isAskedAnew(step))
}

/** An item is one line, so it can have no part that the journal would keep in a file. */
function contentOf(value: unknown, what: string): Content {
  try {
    const { json, files } = encode(value instanceof TypedAnswer ? value.text : value, what)
    if (!files) return value instanceof TypedAnswer ? { text: value.text } : { value: json }
  } catch (error) {
    throw new Refusal('unstorable', messageOf(error))
  }
  const advice = 'Keep the data elsewhere, and send where it is.'
  throw new Refusal('too_large', `${what} is larger than 256 KiB, or nested more than 100 deep. ${advice}`)
}
