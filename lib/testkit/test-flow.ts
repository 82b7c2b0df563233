import fs from 'node:fs'
import path from 'node:path'
import type { Envelope } from '../envelope.js'
import { providerOf, type Model } from '../providers/index.js'
import {
  readJournalAt,
  runFolder,
  startRun,
  WALL_CLOCK,
  type Flow,
  type HostOptions,
  type JournalRecord,
  type RunResult,
} from '../run/index.js'
import { folderUntilExit } from '../temporary.js'
import { cannedAnswers } from './answers.js'
import { TestSender, type TestMessage } from './messages.js'
import { isScripted, scriptedModel, type ScriptedModel } from './scripted-model.js'
import { SkippingClock } from './skipping-clock.js'

/** The default test envelope, with caps too high for a test to hit. */
export const ROOMY: Envelope = {
  max_rounds: 1000,
  max_tool_calls: 1000,
  max_input_tokens: 10_000_000,
  max_output_tokens: 1_000_000,
  allowed_tools: [],
}

export const TEST_RUN_ID = 'test'

/** Options for `testFlow` and `assertResumable`. */
export interface TestOptions {
  input?: unknown
  /** Replaces every model that the flow names. Without it, only script files work. No provider is ever called. */
  model?: Model
  /** The path of an envelope file, or overrides for a default envelope with high caps and no allowed tools. */
  envelope?: Partial<Envelope> | string
  /** The workspace's files, by path. */
  files?: Record<string, string | Uint8Array>
  /** Answers to questions and approvals, keyed by a suffix of the step id. */
  answers?: Record<string, unknown>
  /** What the flow's `receive` steps get. A run that can only wait for a message that is not here ends `waiting`. */
  messages?: readonly TestMessage[]
  /** Whether sleeps, the waits between polls and for messages, and backoff take no time. */
  skipWaits?: boolean
}

/** How a test's run ended, with its records and its folders. */
export type TestResult<Output> = RunResult<Output> & {
  records: JournalRecord[]
  /** `workspace` and `folder` exist until the process exits. */
  workspace: string
  folder: string
}

/** Runs a flow in a temporary folder. Only the model is fake: files, git and processes are real. */
export async function testFlow<Output>(
  flow: Flow<never, Output>,
  options: TestOptions = {},
): Promise<TestResult<Output>> {
  return (await runTest(flow, options, folderUntilExit())) as TestResult<Output>
}

/** Runs a test with its workspace and its runs in `root`. */
export async function runTest(
  flow: Flow,
  options: TestOptions,
  root: string,
  onRecord?: (record: JournalRecord, elapsedSeconds: number) => void,
): Promise<TestResult<unknown>> {
  const { input, model, files = {} } = options
  const [workspace, dir] = [path.join(root, 'workspace'), path.join(root, 'store')]
  fs.mkdirSync(workspace)
  for (const [name, content] of Object.entries(files)) {
    fs.mkdirSync(path.dirname(path.join(workspace, name)), { recursive: true })
    fs.writeFileSync(path.join(workspace, name), content)
  }

  const envelope = typeof options.envelope === 'string' ? options.envelope : { ...ROOMY, ...options.envelope }
  const host = testHostOptions(options)
  const clock = host.testHooks?.clock ?? WALL_CLOCK
  const began = clock.now()
  const listener = onRecord && ((record: JournalRecord) => onRecord(record, (clock.now() - began) / 1000))
  const result = await startRun(flow, { id: TEST_RUN_ID, input, envelope, workspace, dir, onRecord: listener }, host)
  if (model && isScripted(model)) assertPlayed(model, result)
  const folder = runFolder(dir, TEST_RUN_ID)
  return { ...result, records: await readJournalAt(folder), workspace, folder }
}

/** Host options that fake the model, the person, the senders and the clock. */
export function testHostOptions(options: TestOptions, elapsedSeconds = 0): HostOptions {
  const { model, answers = {}, messages = [], skipWaits } = options
  const clock = skipWaits ? new SkippingClock() : WALL_CLOCK
  const sender = new TestSender(messages, clock, elapsedSeconds)
  const standIn = (name = ''): Model | undefined =>
    model ?? (providerOf(name) === 'scripted' ? undefined : scriptedModel([]))
  return {
    prompter: cannedAnswers(answers),
    testHooks: { standIn, clock, willSend: sender.willSend },
    onOpen: sender.start,
  }
}

/** Unplayed turns are often just a symptom of a run that ended early, so the error includes the run's reason. */
function assertPlayed(model: ScriptedModel, { status, reason }: RunResult): void {
  try {
    model.assertDone()
  } catch (error) {
    if (error instanceof Error && reason !== undefined && !reason.includes(error.message)) {
      error.message += ` The run ended ${status}: ${reason}`
    }
    throw error
  }
}
