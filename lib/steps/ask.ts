import { z } from 'zod'
import { StepbookError } from '../errors.js'
import { describeIssues, isZodSchema, readTyped, toJsonSchema } from '../formats/typed.js'
import { checkOptions, encode, runStep, seconds, titleOf, type Scope, type Waiting } from '../run/index.js'
import { after, never } from '../timers.js'
import { countdown } from './deadline.js'

interface AskOptions<Answer> {
  /** An answer that does not fit is refused, and the question stays open. */
  schema?: z.core.$ZodType<Answer>
  /** Counted from when the question was first put, also while the run is stopped. */
  timeoutSeconds?: number
  /** The answer when the time is up. Without one, the step then fails with the code `timeout`. */
  default?: NoInfer<Answer>
}

const argumentsSchema = z.object({ question: z.string('it must be text') })
const optionsSchema = z.strictObject({
  schema: z.custom(isZodSchema, 'it must be a zod schema').optional(),
  timeoutSeconds: seconds.optional(),
  default: z.unknown().optional(),
})

/** Asks a person: on the terminal if there is one, and otherwise by ending the run `waiting` until it is answered. */
export function ask<Answer = unknown>(
  name: string,
  question: string,
  options: AskOptions<Answer> = {},
): Promise<Answer> {
  const title = titleOf('ask', name)
  checkOptions(argumentsSchema, { question }, title)
  checkOptions(optionsSchema, options, title)
  if (options.schema && options.default !== undefined) {
    checkOptions(z.object({ default: options.schema }), { default: options.default }, title)
  }
  return askStep(name, question, options)
}

/** `admit` runs before the question is put, and not on a replay. */
export function askStep<Answer>(
  name: string,
  question: string,
  options: AskOptions<Answer>,
  admit?: (scope: Scope) => undefined,
): Promise<Answer> {
  const schema = options.schema && encode(toJsonSchema(options.schema), 'schema').json
  return runStep({
    name,
    kind: 'ask',
    input: { question, schema },
    durable: true,
    readsAnswer: true,
    admit,
    body: (_input, _context, scope) =>
      answerTo({ kind: 'question', message: question.toWellFormed(), schema }, options, scope),
  })
}

async function answerTo<Answer>(
  question: Omit<Waiting, 'id'>,
  options: AskOptions<Answer>,
  scope: Scope,
): Promise<Answer> {
  const { run, past } = scope
  const timeout = options.timeoutSeconds ?? Infinity
  if (past?.answer && past.answer.at > (past.startedAt ?? Infinity) + timeout * 1000) warnOfLateAnswer(scope)
  else if (past?.answer) {
    const given = await accepted(run.values.recorded(past.answer.value), options, scope)
    if (given) return given.answer
  }

  const answered = new AbortController()
  const signal = AbortSignal.any([scope.signal, answered.signal])
  try {
    const left = countdown(scope, timeout)
    // A timer does not run while the machine sleeps, so an answer may come before it and yet be late.
    const inTime = (answer: Answer): Answer | Promise<Answer> => {
      if (left() > 0) return answer
      warnOfLateAnswer(scope)
      return expiry(0, options, scope, signal)
    }
    const fromPerson = left() > 0 ? prompt(question, options, scope, signal).then(inTime) : never()
    return await Promise.race([fromPerson, expiry(left(), options, scope, signal)])
  } finally {
    answered.abort()
  }
}

async function prompt<Answer>(
  question: Omit<Waiting, 'id'>,
  options: AskOptions<Answer>,
  scope: Scope,
  signal: AbortSignal,
): Promise<Answer> {
  for (;;) {
    const typed = await scope.run.prompter?.({ id: scope.id, ...question }, signal)
    signal.throwIfAborted()
    if (typed === undefined) return scope.park(question)
    if (typed === '' && options.default !== undefined) return options.default
    const given = await accepted(readTyped(typed, options.schema), options, scope)
    if (given) return given.answer
  }
}

function expiry<Answer>(left: number, options: AskOptions<Answer>, scope: Scope, signal: AbortSignal): Promise<Answer> {
  if (left === Infinity) return never()
  return new Promise((resolve, reject) => {
    const cancel = after(left, () => {
      const message = `question ${scope.id} was not answered in ${options.timeoutSeconds} s`
      if (options.default === undefined) return reject(new StepbookError('timeout', `${message}, and has no default.`))
      scope.warn('default_answer', `The ${message}, so its default stands.`)
      resolve(options.default)
    })
    signal.addEventListener('abort', cancel)
  })
}

function warnOfLateAnswer(scope: Scope): void {
  const advice = `To put the question again, fork the run from ${scope.id}.`
  scope.warn('late_answer', `The answer to ${scope.id} came after its timeout, and is refused. ${advice}`)
}

async function accepted<Answer>(
  answer: unknown,
  { schema }: AskOptions<Answer>,
  scope: Scope,
): Promise<{ answer: Answer } | undefined> {
  if (!schema) return { answer: answer as Answer }
  const parsed = await z.safeParseAsync(schema, answer)
  if (parsed.success) return { answer: parsed.data }
  scope.warn('bad_answer', `The answer to ${scope.id} is refused, and it stays open: ${describeIssues(parsed.error)}`)
  return undefined
}
