import { z } from 'zod'
import { StepbookError } from '../errors.js'
import { approvalSchema, type Approval } from '../formats/approval.js'
import { jsonIn, type Json } from '../formats/json.js'
import { toPlainJson } from '../formats/plain-json.js'
import { shapeOf, toJsonSchema, toZod, type Schema } from '../formats/schemas.js'
import {
  checkOptions,
  encode,
  runStep,
  titleOf,
  type PastStep,
  type StepHandle,
  type StepSpec,
  type Waiting,
} from '../run/index.js'
import { parseAnswer, waitOptionsSchema } from './answers.js'
import { deadlineOf, recordDeadline } from './deadline.js'

interface AskOptions<Answer> {
  /** An answer that does not match is rejected, and the question stays open. */
  schema?: Schema<Answer>
  /** Counted from when the question was first asked, including time while the run is stopped. */
  timeoutSeconds?: number
  /** The answer to use on timeout. Without one, the step fails with the code `timeout`. */
  default?: NoInfer<Answer>
}

const SHOWN_CHARACTERS = 2000

const argumentsSchema = z.object({ question: z.string('it must be text') })

/** Asks a person a question on the terminal. With no terminal, the run ends as `waiting` until it is answered. */
export function ask<Answer = unknown>(
  name: string,
  question: string,
  options: AskOptions<Answer> = {},
): Promise<Answer> {
  const title = titleOf('ask', name)
  checkOptions(argumentsSchema, { question }, title)
  checkOptions(waitOptionsSchema, options, title)
  const schema = options.schema && toZod(options.schema)
  if (schema && options.default !== undefined) {
    checkOptions(z.object({ default: shapeOf(schema) }), { default: options.default }, title)
  }
  const { timeoutSeconds } = options
  const shown = timeoutSeconds === undefined ? {} : { default: shownDefault(options.default) }
  return runStep({
    ...questionStep(name, question, schema, (key, step) => answerTo({ ...key, ...shown }, options, step)),
    admit: timeoutSeconds === undefined ? undefined : (step) => recordDeadline(step, timeoutSeconds, shown),
  })
}

/** A question's default as plain JSON, for a person to see. A long one is left out. */
function shownDefault(value: unknown): Json | undefined {
  const text = value === undefined ? '' : toPlainJson(value)
  return text.length <= SHOWN_CHARACTERS ? (jsonIn(text) as Json | undefined) : undefined
}

/** Asks whether a tool call may run. `admit` runs before the question is asked, and not on a replay. */
export function askApproval(tool: string, input: unknown, admit: (step: StepHandle) => undefined): Promise<Approval> {
  return runStep({ ...approvalStep(tool, input), admit, isNeverKept: true })
}

/** The record that `askApproval` would be given, if it were called now in this step. */
export function recordedApproval(parent: StepHandle, tool: string, input: unknown): PastStep | undefined {
  const spec = approvalStep(tool, input)
  return parent.recordFor(spec.name, spec.input)
}

function approvalStep(tool: string, input: unknown): StepSpec<object, Approval> {
  const text = JSON.stringify(input)
  const call = { tool, input: jsonIn(text) as Json }
  // The recorded schema is that of the plain answers, yes and no.
  return questionStep('approve', `Allow ${tool} with ${text}?`, z.boolean(), (key, step) =>
    answerTo({ ...key, ...call }, { schema: approvalSchema }, step),
  )
}

function questionStep<Answer>(
  name: string,
  question: string,
  answerSchema: z.core.$ZodType | undefined,
  wait: (key: Omit<Waiting, 'id'>, step: StepHandle) => Promise<Answer>,
): StepSpec<object, Answer> {
  const schema = answerSchema && encode(toJsonSchema(answerSchema), 'schema').json
  return {
    name,
    kind: 'ask',
    input: { question, schema },
    durable: true,
    readsAnswer: true,
    body: (_input, _context, step) => wait({ kind: 'question', message: question.toWellFormed(), schema }, step),
  }
}

/** Waits for an answer that is in time and matches the schema. An invalid one leaves the question open. */
async function answerTo<Answer>(
  key: Omit<Waiting, 'id'>,
  options: AskOptions<Answer>,
  step: StepHandle,
): Promise<Answer> {
  const { timeoutSeconds = Infinity } = options
  const schema = options.schema && toZod(options.schema)
  const wakesAt = deadlineOf(step, timeoutSeconds)
  for (let answer; (answer = await step.suspend({ key, wakesAt }));) {
    if (answer.at > wakesAt) {
      const advice = `To ask the question again, fork the run from ${step.id}.`
      step.reject(answer, 'late_answer', `The answer to ${step.id} came after its timeout, and is refused. ${advice}`)
      break
    }
    if ('text' in answer && answer.text === '' && options.default !== undefined) return options.default
    const parsed = await parseAnswer(answer, schema)
    if ('fault' in parsed)
      step.reject(answer, 'bad_answer', `The answer to ${step.id} is refused, and it stays open: ${parsed.fault}`)
    else if (step.accept(answer)) return parsed.value
  }

  const message = `question ${step.id} was not answered in ${timeoutSeconds} s`
  if (options.default === undefined) throw new StepbookError('timeout', `${message}, and has no default.`)
  step.warn('default_answer', `The ${message}, so its default is used.`)
  return options.default
}
