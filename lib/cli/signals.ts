import fs from 'node:fs'
import { constants } from 'node:os'

/** The first signal to the process aborts `signal`, and a second aborts `kill`. The reason is the signal's name. */
export function listenForSignals(): { signal: AbortSignal; kill: AbortSignal } {
  const [stop, kill] = [new AbortController(), new AbortController()]
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
    process.on(name, () => {
      // Node resets the SIGHUP disposition that nohup sets. A process whose output goes to a file has no terminal to lose.
      if (name === 'SIGHUP' && fs.fstatSync(2).isFile()) return
      if (stop.signal.aborted) kill.abort(name)
      stop.abort(name)
    })
  }
  return { signal: stop.signal, kill: kill.signal }
}

/** The exit code for the signal that has aborted this. */
export function signalCodeOf({ reason }: AbortSignal): number {
  return 128 + constants.signals[reason as NodeJS.Signals]
}
