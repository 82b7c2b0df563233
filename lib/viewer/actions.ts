// What the page can do. Each action is a command that a person could have typed, and no request names a file.
import fs from 'node:fs'
import path from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { z } from 'zod'
import { messageOf, Refusal } from '../errors.js'
import { validate } from '../formats/validate.js'
import {
  answerQuestion,
  assertOwnedHere,
  createRunFolder,
  interruptRun,
  journalOf,
  locatedSettings,
  newRunId,
  sendMessage,
  TypedAnswer,
  WRAP_FLOW,
  type InboxItem,
} from '../run/index.js'
import { detach } from './detached.js'
import type { Flows } from './flows.js'
import type { Runs } from './runs.js'
import { receiversOf } from './waits.js'

/** How long a request waits for the run to take its answer or message. */
const READ_MS = 5000
const POLL_MS = 25

const text = z.string('it must be text').min(1, 'it must not be empty')
const model = text.refine((name) => !/^scripted:/i.test(name), 'only an envelope may name a script').optional()
const object = { error: 'it must be a JSON object' }

const launchSchema = z.strictObject({ flow: text, input: z.json().optional(), model }, object)
const forkSchema = z.strictObject({ from: text, model }, object)
/** A `value` is taken as it is. A `text` is read as its receiver's schema asks, as on the command line. */
const content = { value: z.json().optional(), text: z.string('it must be text').optional() }
const answerSchema = z.strictObject({ step: text, ...content }, object)
const sendSchema = z.strictObject({ name: text, ...content }, object)
const resumeSchema = z.strictObject(
  {
    answers: z.record(text, z.json(), object).default({}),
    retry: z.array(text, "it must be a list of steps' ids").default([]),
    override: text.optional(),
  },
  object,
)

/** Returns the new run's id. */
export async function launch(runs: Runs, flows: Flows, request: unknown): Promise<string> {
  const { flow: name, input, model } = parseRequest(launchSchema, request)
  const { flow, envelope } = await flows.find(name)
  return newRun(runs, async (id, folder) => {
    // A command line is short, and other users can read it.
    const file = path.join(folder, 'input.json')
    if (input !== undefined) fs.writeFileSync(file, JSON.stringify(input), { mode: 0o600 })
    const given = input === undefined ? undefined : `@${file}`
    await detach(runs, id, [flow, ...flags({ envelope, id, model, input: given })])
    fs.rmSync(file, { force: true })
  })
}

/** Returns the new run's id. */
export async function fork(runs: Runs, original: string, request: unknown): Promise<string> {
  const { from, model } = parseRequest(forkSchema, request)
  const { folder } = await runs.read(original)
  return newRun(runs, (id) =>
    detach(runs, id, ['fork', runs.store.url ? original : folder, ...flags({ from, id, model })]),
  )
}

/** With an `override`, the run continues under the current contents of its envelope file. */
export async function resume(runs: Runs, id: string, request: unknown): Promise<void> {
  const { answers, retry, override } = parseRequest(resumeSchema, request)
  const liveRun = await runs.read(id)
  const envelope = override === undefined ? undefined : locatedSettings(liveRun).envelope_file
  if (envelope === null) {
    const advice = 'Resume it from that program, with the changed envelope and an override.'
    throw new Refusal('no_envelope', `the envelope of run ${id} came from a program, and has no file. ${advice}`)
  }
  const answer = Object.entries(answers).map(
    ([step, value]) => `${step}=${typeof value === 'string' ? value : JSON.stringify(value)}`,
  )
  await detach(runs, id, ['resume', id, ...flags({ answer, retry, envelope, override })])
}

/** Leaves an answer in the run's inbox, and resumes the run if nothing else is going to read it. */
export async function answer(runs: Runs, id: string, request: unknown): Promise<void> {
  const { step, ...given } = parseRequest(answerSchema, request)
  await runs.read(id)
  await answerQuestion(id, step, contentOf(given), { dir: runs.dir, store: runs.store.url })
  await haveInboxRead(runs, id, ({ type }) => type === 'answer')
}

/** Leaves a message in the run's inbox. If the run waits for it and nothing else is going to read it, this resumes it. */
export async function send(runs: Runs, id: string, request: unknown): Promise<void> {
  const { name, ...given } = parseRequest(sendSchema, request)
  const isAwaited = receiversOf(await runs.read(id)).some((receiver) => receiver.name === name)
  await sendMessage(id, name, contentOf(given), { dir: runs.dir, store: runs.store.url })
  if (isAwaited) await haveInboxRead(runs, id, (item) => item.type === 'message' && item.name === name)
}

/** Does what Ctrl-C would in the run's terminal. */
export async function interrupt(runs: Runs, id: string): Promise<void> {
  const { runLevelRecords, folder } = await runs.read(id)
  assertOwnedHere(runLevelRecords, folder)
  await interruptRun(runs.store, id)
}

/** A live owner takes an item at once, unless it is just ending. A run that stopped otherwise is a person's to resume. */
async function haveInboxRead(runs: Runs, id: string, isAwaited: (item: InboxItem) => boolean): Promise<void> {
  const { store } = runs
  const isUnread = async (): Promise<boolean> => (await store.inboxOf(id).list()).some(isAwaited)
  for (const deadline = performance.now() + READ_MS; performance.now() < deadline && (await isUnread());) {
    if ((await store.ownerOf(id)) !== undefined) {
      await sleep(POLL_MS)
      continue
    }
    const { status, settings } = await runs.read(id)
    const hasCommand = path.isAbsolute(settings.flow) || settings.flow === WRAP_FLOW
    if (!hasCommand || !['waiting', 'crashed', 'interrupted'].includes(status)) return
    try {
      return await detach(runs, id, ['resume', id])
    } catch (error) {
      // Another click, or a worker, may have been quicker.
      if ((await store.ownerOf(id)) !== undefined || !(await isUnread())) continue
      throw new Refusal('not_resumed', `it is in the run's inbox, but the run cannot continue: ${messageOf(error)}`)
    }
  }
}

/** A run that is refused leaves no folder behind. */
async function newRun(runs: Runs, start: (id: string, folder: string) => Promise<void>): Promise<string> {
  const id = newRunId()
  const folder = createRunFolder(runs.dir, id)
  try {
    await start(id, folder)
    return id
  } catch (error) {
    if (!fs.existsSync(journalOf(folder))) fs.rmSync(folder, { recursive: true, force: true })
    throw error
  }
}

/** A flag and its value are one word, so that no value can be taken for a flag. */
function flags(given: Record<string, string | string[] | undefined>): string[] {
  return Object.entries(given).flatMap(([name, values = []]) => [values].flat().map((value) => `--${name}=${value}`))
}

function contentOf({ value, text }: { value?: unknown; text?: string }): unknown {
  if ((value === undefined) === (text === undefined)) {
    throw new Refusal('bad_request', 'the request must have either a "value" or a "text".')
  }
  return text === undefined ? value : new TypedAnswer(text)
}

function parseRequest<Schema extends z.ZodType>(schema: Schema, request: unknown): z.output<Schema> {
  return validate(schema, request, { code: 'bad_request', placeOf: () => 'the request' })
}
