import { spawn } from 'node:child_process'
import { addAbortListener, once } from 'node:events'
import fs from 'node:fs'
import path from 'node:path'
import { fileURLToPath } from 'node:url'
import { readTail } from '../journal.js'
import { DIGEST_VARIABLE } from '../run/index.js'
import { expectedDigestOf, folderOf, type SweepRunState } from './run-state.js'

const COMMAND = fileURLToPath(new URL('../../bin/run.js', import.meta.url))
const TAIL_BYTES = 4000

export interface ChildOptions {
  signal: AbortSignal
  /** Aborting this kills the runs that have not stopped. */
  kill: AbortSignal
  verbose?: boolean
  otlp?: boolean
  /** Called with a run's warning that the collector may lack some of its spans. */
  onSpansLost: (warning: string) => void
}

/** Resumes a run in a process of its own, until it stops. Returns what went wrong, if the journal cannot record it. */
export async function resumeInChild(state: SweepRunState, options: ChildOptions): Promise<string | undefined> {
  const { member, settings } = state
  const { signal, kill, verbose, otlp, onSpansLost } = options
  const cwd = fs.existsSync(settings.workspace) ? settings.workspace : process.cwd()
  const log = fs.openSync(path.join(folderOf(member), 'output.log'), 'a+', 0o600)
  const { size: from } = fs.fstatSync(log)
  const flags = [`--dir=${settings.dir}`, ...(verbose ? ['--verbose'] : []), ...(otlp ? ['--otlp'] : [])]
  const args = [COMMAND, 'resume', member.plan.id, ...flags]
  // In a session of its own it gets Ctrl-C once, from here, and not a second time from the terminal.
  const child = spawn(process.execPath, args, {
    cwd,
    env: { ...process.env, PWD: cwd, [DIGEST_VARIABLE]: expectedDigestOf(state) },
    stdio: ['ignore', 'ignore', log],
    detached: true,
  })
  const relays = [
    addAbortListener(signal, () => child.kill(signal.reason === 'SIGINT' ? 'SIGINT' : 'SIGTERM')),
    addAbortListener(kill, () => child.kill('SIGKILL')),
  ]
  try {
    await once(child, 'exit')
    if (child.signalCode) return `its process was ended by ${child.signalCode}`
    const tail = readTail(log, TAIL_BYTES, from)
    const lost = /^! warning: (Some spans .+)$/m.exec(tail)?.[1]
    if (lost !== undefined) onSpansLost(lost)
    return child.exitCode === 2 ? /^error: (.+)/ms.exec(tail)?.[1]?.trim() : undefined
  } finally {
    for (const relay of relays) relay[Symbol.dispose]()
    fs.closeSync(log)
  }
}
