import { spawn, type ChildProcess } from 'node:child_process'
import { once, type EventEmitter } from 'node:events'
import fs from 'node:fs'
import { Socket } from 'node:net'
import os from 'node:os'
import { Readable } from 'node:stream'
import { setImmediate as nextTurn } from 'node:timers/promises'
import { afterRunning, delay, endsWithin } from '../timers.js'
import { listenerArguments, receiveListener, type InnerListener } from './inner-listener.js'
import { outputPipes } from './pipes.js'
import { readReport, shimmed, type Report } from './shim.js'
import { ProcessTree } from './tree.js'

/** The time between TERM and KILL. After a stop, both must fit in the short time that the runner waits. */
export const GRACE_SECONDS = { timeout: 3, stop: 0.35 }
/** How long output is still read after the command has exited, if a child of it keeps the pipes open. */
const DRAIN_SECONDS = 0.25
/** If an outside TERM ends the command and the run is stopped within this time, the stop counts as the cause. */
const STOP_LAG_SECONDS = 0.5

/** A command, and all that decides how it starts and ends. */
export interface Job {
  argv: readonly string[]
  /** What the command runs under, such as bubblewrap and its options. */
  wrapper: readonly string[]
  cwd: string
  env: NodeJS.ProcessEnv
  mark: string
  timeoutSeconds: number
  /** Whether the command's background processes may keep running after it has exited by itself. */
  mayLeaveChildren: boolean
  /** Whether the command reads this process's standard input, and not an empty one. */
  inheritsInput?: boolean
  /** For a wrapper that gives the command a network of its own. */
  listener?: InnerListener
  signal: AbortSignal
  /** If this throws, the command is ended and fails with that error. */
  onOutput(stream: 'stdout' | 'stderr', chunk: Buffer): void
}

/** How a job ended. */
export interface Exit extends Report {
  /** As in a shell: 128 plus the signal's number, if a signal ended the command. */
  code: number
  timedOut: boolean
  /** The pids that even KILL did not end. */
  survivors: number[]
}

/** Runs a command to its end or its timeout. If the signal is aborted, this ends its whole tree and then rejects. */
export async function supervise(job: Job): Promise<Exit> {
  job.signal.throwIfAborted()
  const started = start(job)
  const { child } = started
  const tree = new ProcessTree(job.mark, child.pid)
  const endings: Promise<number[]>[] = []
  let failure: { error: unknown } | undefined
  let timedOut = false

  const fail = (error: unknown): void => {
    if (!failure) endings.push(tree.end(GRACE_SECONDS.stop))
    failure ??= { error }
  }
  const abort = (): void => {
    // A command that has already exited by itself keeps its result, even if the run is now stopped.
    if (child.exitCode === null || timedOut) fail(job.signal.reason)
  }
  job.signal.addEventListener('abort', abort)
  const cancelTimeout = afterRunning(job.timeoutSeconds, () => {
    timedOut = true
    endings.push(tree.end(GRACE_SECONDS.timeout))
  })
  try {
    const output = readOutput(started, job, fail)
    await once(child, 'exit')
    cancelTimeout()
    if (!job.mayLeaveChildren && endings.length === 0) endings.push(tree.end(GRACE_SECONDS.stop))
    const [survivors = []] = await Promise.all(endings)
    const { state, cpuSeconds, gotTerm } = readReport(await output.finish())
    // A scheduler or a shutdown signals every process at once. A command that was ended that way has no result.
    const wasTerminated = gotTerm || exitCodeOf(child) === 128 + os.constants.signals.SIGTERM
    if (wasTerminated && !timedOut && !failure) await delay(STOP_LAG_SECONDS, job.signal).catch(fail)
    await Promise.all(endings)
    if (failure) throw failure.error
    return { state, code: exitCodeOf(child), timedOut, survivors, cpuSeconds: Math.max(cpuSeconds, tree.cpuSeconds) }
  } finally {
    cancelTimeout()
    job.signal.removeEventListener('abort', abort)
  }
}

interface Started {
  child: ChildProcess
  stdout?: Readable | null
  stderr?: Readable | null
}

function start({ wrapper, argv, mark, cwd, env, inheritsInput, listener }: Job): Started {
  const [program = '', ...args] = [...wrapper, ...(listener ? listenerArguments(listener) : []), ...shimmed(argv, mark)]
  const pipes = outputPipes()
  const [stdout, stderr] = pipes.map(({ read }) => new Socket({ fd: read, writable: false }))
  try {
    const child = spawn(program, args, {
      cwd,
      env: { ...env, [mark]: '1' },
      detached: true,
      stdio: [
        inheritsInput ? 'inherit' : 'ignore',
        pipes[0]?.write ?? 'pipe',
        pipes[1]?.write ?? 'pipe',
        'pipe',
        ...(listener ? (['ipc'] as const) : []),
      ],
    })
    if (listener) receiveListener(child, listener)
    return { child, stdout: stdout ?? child.stdout, stderr: stderr ?? child.stderr }
  } finally {
    // If no child has these ends, the readers now meet the end of their pipes and close.
    for (const { write } of pipes) fs.closeSync(write)
  }
}

/** `finish` reads what is left in the pipes, closes them, and returns the shim's report. */
function readOutput(started: Started, job: Job, fail: (error: unknown) => void): { finish(): Promise<string> } {
  const { child, stdout, stderr } = started
  const closed = Promise.all(
    [child, stdout, stderr].flatMap((each?: EventEmitter | null) =>
      each ? new Promise((resolve) => each.once('close', resolve)) : [],
    ),
  )
  let report = ''
  // A child that could not be started for lack of descriptors has no pipes.
  const [, , , reports] = child.stdio ?? []
  if (reports instanceof Readable)
    reports.on('data', (chunk: Buffer) => (report = (report + String(chunk)).slice(0, 1000)))
  for (const stream of ['stdout', 'stderr'] as const) {
    started[stream]?.on('error', fail).on('data', (chunk: Buffer) => {
      try {
        job.onOutput(stream, chunk)
      } catch (error) {
        fail(error)
      }
    })
  }
  return {
    async finish() {
      // The extra turn reads the pipes once more, in case this process was too busy to do so in the time allowed.
      if (!(await endsWithin(DRAIN_SECONDS, closed))) await nextTurn()
      for (const pipe of [stdout, stderr, reports]) pipe?.destroy()
      return report
    },
  }
}

function exitCodeOf({ exitCode, signalCode }: ChildProcess): number {
  return exitCode ?? 128 + os.constants.signals[signalCode ?? 'SIGKILL']
}
