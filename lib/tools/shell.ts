import fs from 'node:fs'
import { z } from 'zod'
import { builtInTool } from '../agent/index.js'
import { clip, listOf } from '../formats/phrases.js'
import { currentStep } from '../run/index.js'
import { launchFor, logOf, recordEdit, runCommand, RunningCommands, type ExecResult } from '../sandbox/index.js'
import { Intent } from './intent.js'
import { PAGE_CHARACTERS, withEncodingNotice } from './page.js'

const DEFAULT_SECONDS = 120
const MAX_SECONDS = 3600
const OUTPUT = { keptBytes: PAGE_CHARACTERS / 2, advice: 'To see them, send the output to a file and read that.' }
const CUT_OFF =
  'This command was cut off before it finished, and has not been run again. It may have done some or all of its ' +
  'work, so check before you repeat it.'

/** A shell for the model, in the sandbox. */
export const shell = {
  exec: builtInTool({
    name: 'shell.exec',
    description: `Run a shell command in the workspace. Only files outlast it. Default limit: ${DEFAULT_SECONDS} s.`,
    input: z.object({
      command: z.string().min(1),
      timeout_seconds: z.number().positive().max(MAX_SECONDS).optional(),
    }),
    // The command's own timeout fires first, so that the model still gets its output.
    timeoutSeconds: MAX_SECONDS + 60,
    once: { recover },
    async run(input) {
      const step = currentStep()
      const launch = await launchFor(step, { sandbox: true })
      new Intent(step, input).declare('start')
      recordEdit(step, [])
      step.annotate({ log: logOf(step) })
      const argv = [fs.existsSync('/bin/bash') ? '/bin/bash' : '/bin/sh', '-c', '--', input.command]
      const timeoutSeconds = input.timeout_seconds ?? DEFAULT_SECONDS
      const result = await runCommand(step, launch, { ...OUTPUT, argv, timeoutSeconds })
      return withEncodingNotice(describe(result, timeoutSeconds)) + noticeOfEmptied(launch.emptied)
    },
  }),
}

/** Recovers an interrupted call. If its command never started, as when no sandbox was available, it may run again. */
async function recover(input: object): Promise<string | undefined> {
  const step = currentStep()
  if (new Intent(step, input).earlier === undefined) return undefined
  await step.run.shared(RunningCommands).killLeftovers()
  recordEdit(step, [])
  step.annotate({ log: logOf(step) })
  return CUT_OFF
}

function describe({ exitCode, stdout, stderr, timedOut }: ExecResult, timeoutSeconds: number): string {
  const status = timedOut ? `Timed out after ${timeoutSeconds} s.` : `Exit code ${exitCode}.`
  return [status, stdout.trimEnd(), stderr && `stderr:\n${stderr.trimEnd()}`].filter(Boolean).join('\n')
}

function noticeOfEmptied(names: readonly string[] = []): string {
  if (names.length === 0) return ''
  return `\n[These may hold secrets, so commands see them as empty, and git as changed: ${clip(listOf(names), 300)}]`
}
