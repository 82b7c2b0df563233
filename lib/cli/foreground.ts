import {
  loadStoredRun,
  WRAP_FLOW,
  type CommonOptions,
  type EndStatus,
  type HostOptions,
  type JournalRecord,
  type RunHandle,
  type RunResult,
} from '../run/index.js'
import { FlowGuards } from './guards.js'
import { Progress } from './progress.js'
import { terminalPrompter } from './prompter.js'
import { exitCodeOf, explain } from './report.js'
import { exitNow, paint, printJson, Screen } from './screen.js'
import { listenForSignals, signalCodeOf } from './signals.js'
import { summaryOf, nextStepsOf, verdictOf } from './summary.js'
import { BUILT_IN_FLOWS } from './wrap-flow.js'

/** The exit code for each way that a run can end. */
export const EXIT_CODES: Record<EndStatus, number> = {
  completed: 0,
  failed: 1,
  aborted: 3,
  waiting: 4,
  cancelled: 5,
  interrupted: 130,
}

interface ForegroundOptions {
  quiet?: boolean
  verbose?: boolean
  otlp?: boolean
  /** With false, no follow-up commands are printed: on a remote host, none of them would be right. */
  advises?: boolean
}

/** Runs a flow in the foreground: shows its progress, forwards signals, and prints a summary at the end. */
export async function runInForeground(
  { quiet = false, verbose = false, otlp, advises = true }: ForegroundOptions,
  start: (options: CommonOptions, hostOptions: HostOptions) => Promise<RunResult>,
): Promise<void> {
  const screen = new Screen()
  const guards = new FlowGuards().hostOptions()
  const wrote = new Set<string>()
  const advice: typeof nextStepsOf = advises ? nextStepsOf : () => []
  let run: RunHandle | undefined
  let progress: Progress | undefined
  let lastSpans: Promise<string | undefined> | undefined
  screen.captureOutput()

  const { signal, kill } = listenForSignals()
  const exitAt = (cause: AbortSignal): void => {
    process.exitCode = signalCodeOf(cause)
    exitNow()
  }
  // Until the run is open there is nothing to wind down.
  signal.addEventListener('abort', () => {
    if (!run) exitAt(signal)
  })
  kill.addEventListener('abort', () => exitAt(kill))

  const options: CommonOptions = {
    signal,
    otlp,
    onDelta: (delta) => progress?.onDelta(delta),
    onRecord(record) {
      collectWrittenFiles(record, wrote)
      progress?.onRecord(record)
    },
  }
  const hostOptions: HostOptions = {
    ...guards,
    flows: BUILT_IN_FLOWS,
    onLastSpans: (sent) => void (lastSpans = sent),
    prompter: terminalPrompter(screen, { hide: () => progress?.hide(), show: () => progress?.show() }),
    onOpen(opened) {
      run = opened
      guards.onOpen(run)
      for (const { result } of run.history.root.descendants()) collectWrittenFiles(result, wrote)
      progress = quiet ? undefined : new Progress(screen, run, verbose)
    },
  }

  const onEarlyExit = (code: number): void => {
    if (!run || signal.aborted) return
    progress?.hide()
    screen.print(
      paint('red', `The process exited in the middle of run ${run.id}.`),
      ...advice(run, { status: 'failed' }),
    )
    process.exitCode = code || 1
  }
  process.on('exit', onEarlyExit)

  try {
    const result = await start(options, hostOptions).finally(() => {
      process.off('exit', onEarlyExit)
      progress?.hide()
    })
    const { status, output } = result
    if (!quiet || status !== 'completed') screen.print(...(progress ? [''] : []), ...verdictOf(result, verbose))
    const ended =
      run && (status === 'failed' || status === 'aborted')
        ? (await loadStoredRun(run.store, run.id)).history
        : undefined
    if (run) screen.print(...(quiet ? [] : summaryOf(run, result, wrote)), ...advice(run, result, ended))
    // A wrapped command has printed its own result.
    if (status === 'completed' && run?.settings.flow !== WRAP_FLOW) printJson(output)
    process.exitCode = status === 'interrupted' && signal.aborted ? signalCodeOf(signal) : EXIT_CODES[status]
  } catch (error) {
    screen.print(...explain(error), ...(run ? advice(run, { status: 'failed' }) : []))
    process.exitCode = exitCodeOf(error)
  }
  const warning = await lastSpans
  if (warning !== undefined) screen.print(paint('yellow', `! warning: ${warning}`))
}

function collectWrittenFiles(record: JournalRecord | undefined, files: Set<string>): void {
  if (record?.type === 'step' && Array.isArray(record.wrote)) for (const file of record.wrote) files.add(String(file))
}
