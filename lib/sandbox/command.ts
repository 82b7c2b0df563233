import path from 'node:path'
import { codeOf, StepbookError } from '../errors.js'
import { sha256 } from '../formats/digest.js'
import { maskText, secretsOf, type Secret } from '../formats/secrets.js'
import { Capture, supervise, watchGpus, type Exit, type Job } from '../process/index.js'
import type { StepHandle } from '../run/index.js'
import type { Launch } from './launch.js'
import { RunningCommands } from './running.js'

/** The exit code that `timeout(1)` uses. A command that handles SIGTERM by exiting with 0 has still not succeeded. */
const TIMED_OUT = 124

/** How a command ended. */
export interface ExecResult {
  /** 128 plus the signal number if a signal ended it, and 124 if it timed out. */
  exitCode: number
  /** Long output is truncated to its head and tail, with a notice between them. */
  stdout: string
  stderr: string
  timedOut: boolean
  seconds: number
  /** The path of the log file with the full output. */
  log: string
}

interface Command extends Pick<Job, 'inheritsInput' | 'listener'>, Partial<Pick<Job, 'onOutput'>> {
  argv: readonly string[]
  timeoutSeconds?: number
  /** How many bytes of each stream to return. `advice` goes in the truncation notice. */
  keptBytes: number
  advice: string
}

/** Runs a command for this step, and annotates the step with the CPU time and GPUs used. */
export async function runCommand(step: StepHandle, launch: Launch, command: Command): Promise<ExecResult> {
  const { argv, timeoutSeconds = Infinity, keptBytes, advice, inheritsInput, listener } = command
  const log = logOf(step)
  const secrets = secretsWith(launch.env)
  const capture = new Capture(log, secrets, keptBytes)
  const onOutput: Job['onOutput'] = (stream, chunk) => {
    capture.push(stream, chunk)
    command.onOutput?.(stream, chunk)
  }
  const job = { ...launch, argv, timeoutSeconds, inheritsInput, listener, signal: step.signal, onOutput }
  const exit = await step.run
    .shared(RunningCommands)
    .track(step.id, (mark) => metered(step, launch, () => supervise({ ...job, mark })))
    .catch((error: unknown) => {
      if (codeOf(error) !== 'E2BIG') throw error
      const advice = 'Put the long text in a file, and pass its name.'
      throw new StepbookError('not_started', `step ${step.id}: its command is too long for the system. ${advice}`)
    })
    .finally(() => capture.close())

  const { timedOut, seconds, survivors } = exit
  const [stdout, stderr] = [capture.text('stdout', advice), capture.text('stderr', advice)]
  if (exit.state === 'missing') throw missingProgram(step, maskText(argv[0] ?? '', secrets), launch)
  if (exit.state === 'unreached' && !timedOut) {
    throw new StepbookError('not_started', `step ${step.id}: its command could not be started. ${stderr.trim()}`)
  }
  if (survivors.length > 0) {
    step.warn('command_survives', `KILL did not end all of step ${step.id}. End pid ${survivors.join(', ')} yourself.`)
  }
  return { exitCode: timedOut ? TIMED_OUT : exit.code, stdout, stderr, timedOut, seconds, log }
}

/** The path of a step's command log. All attempts append to the same file. */
export function logOf({ run, id }: { run: { folder: string }; id: string }): string {
  const name = id.replace(/[^\w.]+/g, '-').slice(-100)
  return path.join(run.folder, 'logs', `${name}-${sha256(id).slice(0, 8)}.log`)
}

/** The secrets in the runner's environment and in a command's `env`, longest first. */
export function secretsWith(env: NodeJS.ProcessEnv = {}): Secret[] {
  return [...secretsOf(env), ...secretsOf()].sort((a, b) => b.value.length - a.value.length)
}

async function metered(
  step: StepHandle,
  { nvidiaSmi }: Launch,
  run: () => Promise<Exit>,
): Promise<Exit & { seconds: number }> {
  const began = performance.now()
  const ended = new AbortController()
  const watched = nvidiaSmi ? watchGpus(nvidiaSmi, ended.signal) : []
  const exit = await run().finally(() => ended.abort())
  const seconds = Math.round(performance.now() - began) / 1000
  const gpus = await watched
  step.annotate({ cpu_seconds: Math.round(exit.cpuSeconds * 100) / 100, gpus: gpus.length > 0 ? gpus : undefined })
  return { ...exit, seconds }
}

function missingProgram({ id }: StepHandle, program: string, { wrapper }: Launch): StepbookError {
  const advice = /\s/.test(program)
    ? 'Give the program and each argument as an item of its own, or use ["sh", "-c", "…"].'
    : `Install it, or correct its name${wrapper.length > 0 ? ', or list its folder under "read" in the sandbox' : ''}.`
  return new StepbookError('no_such_program', `step ${id}: the program "${program}" was not found. ${advice}`)
}
