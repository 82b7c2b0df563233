import path from 'node:path'
import { z } from 'zod'
import { sandboxSchema, type SandboxSettings } from '../envelope.js'
import { maskSubstrings } from '../formats/secrets.js'
import { openGateway } from '../gateway/index.js'
import type { Job } from '../process/index.js'
import {
  checkOptions,
  commandWord,
  currentStep,
  envSchema,
  runStep,
  seconds,
  titleOf,
  type StepHandle,
  type StepSpec,
} from '../run/index.js'
import { hasModelEdited, launchFor, logOf, runCommand, secretsWith, type ExecResult } from '../sandbox/index.js'

const OUTPUT = { keptBytes: 65_536, advice: 'The log has them.' }

/** Options for `exec()`. */
export interface ExecOptions {
  /** Relative to the workspace, which is the default. */
  cwd?: string
  /** Variables to add, or with `undefined` to remove. Only their names are journaled. */
  env?: Record<string, string | undefined>
  /** On timeout, the command and all its descendants are killed, and the result has `timedOut` set. */
  timeoutSeconds?: number
  /** `true` for the envelope's sandbox, or settings that tighten it. `false` opts out explicitly. */
  sandbox?: boolean | SandboxSettings
  /** Puts the command's model requests under the envelope, through a loopback endpoint and a throwaway key. */
  gateway?: boolean
}

/** How `stepbook wrap` attaches a command to its own terminal. */
interface Attachment extends Partial<Pick<Job, 'inheritsInput' | 'onOutput'>> {
  /** May throw to fail the step. */
  check?: (result: ExecResult) => void
}

const argvRule = 'it must be a list of the program and its arguments, such as ["npm", "test"]'
const argumentsSchema = z.object({
  argv: z.array(commandWord, argvRule).refine(([program]) => Boolean(program), argvRule),
})
const optionsSchema = z.strictObject({
  cwd: commandWord.optional(),
  env: envSchema.optional(),
  timeoutSeconds: seconds.optional(),
  sandbox: sandboxSchema.optional(),
  gateway: z.boolean('it must be true or false').optional(),
})

/**
 * Runs a program as a step, with no shell. A non-zero exit and a timeout are results, not errors. An interrupted
 * command runs again on resume, after its leftover processes have been killed.
 */
export function exec(name: string, argv: readonly string[], options: ExecOptions = {}): Promise<ExecResult> {
  return execStep(name, argv, options)
}

/** `exec`, for a command that may be attached to this process. */
export function execStep(
  name: string,
  argv: readonly string[],
  options: ExecOptions,
  { check, ...attached }: Attachment = {},
): Promise<ExecResult> {
  const { timeoutSeconds, sandbox } = options
  const settings = typeof sandbox === 'boolean' ? undefined : sandbox
  const title = titleOf('exec', name)
  checkOptions(argumentsSchema, { argv }, title)
  checkOptions(optionsSchema, { ...options, sandbox: settings }, title)
  // Copied because the command starts later, and the caller may have mutated `argv` or `env` by then.
  const command = { ...OUTPUT, ...attached, argv: [...argv], timeoutSeconds }
  const launchOptions = structuredClone({ ...options, env: { ...options.env } })
  const { dir } = currentStep().run.settings

  const spec: StepSpec<object, ExecResult> = {
    name,
    kind: 'exec',
    input: inputOf(argv, options),
    durable: true,
    admit: (step) => void step.annotate({ log: logOf(step) }),
    async body(_input, _context, step) {
      if (sandbox === undefined) warnIfEdited(step)
      const gateway = launchOptions.gateway
        ? await openGateway(step, { ...process.env, ...launchOptions.env })
        : undefined
      try {
        const launch = await launchFor(step, { ...launchOptions, env: { ...launchOptions.env, ...gateway?.env } })
        const result = await runCommand(step, launch, { ...command, listener: launch.isOffline ? gateway : undefined })
        check?.(result)
        return result
      } finally {
        gateway?.close()
      }
    },
  }
  return runStep(spec, (recorded) => ({ ...recorded, log: relocateLog(recorded.log, dir) }))
}

/** What a resume compares. It holds no secret, and stays the same when a key is rotated or Node is upgraded. */
function inputOf(argv: readonly string[], { cwd, env, gateway }: ExecOptions): object {
  const secrets = secretsWith(env)
  return {
    argv: argv.map((item) => maskSubstrings(item, secrets).replaceAll(process.execPath, 'node')),
    cwd,
    env: env && Object.keys(env).sort(),
    gateway: gateway || undefined,
  }
}

/** A log is `DIR/runs/ID/logs/NAME`, and DIR may have moved since it was recorded. */
function relocateLog(log: string, dir: string): string {
  return path.join(dir, ...log.split(path.sep).slice(-4))
}

function warnIfEdited(step: StepHandle): void {
  if (!hasModelEdited(step.run)) return
  const message =
    `Step ${step.id} runs outside the sandbox after a model has edited files, so it may run the model's code with all ` +
    'your access. Give it sandbox: true, or sandbox: false if that is intended.'
  step.warnOnce('unsandboxed_exec', message)
}
