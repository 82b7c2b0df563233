import { spawn } from 'node:child_process'
import { addAbortListener, once, setMaxListeners } from 'node:events'
import fs from 'node:fs'
import path from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { codeOf, messageOf } from '../errors.js'
import {
  assertFlowIs,
  createRunFolder,
  DIGEST_VARIABLE,
  hasJournal,
  headerOf,
  holderOf,
  LockedJournal,
} from '../run/index.js'
import type { Member, Sweep } from './plan.js'
import { canResume, folderOf, sweepRunStateOf, type SweepRunState } from './run-state.js'
import { Workspaces } from './workspaces.js'

const COMMAND = fileURLToPath(new URL('../../bin/run.js', import.meta.url))
const POLL_MS = 250
const TAIL_BYTES = 4000

/** How a sweep reports to its caller. */
export interface SweepListeners {
  /** Aborting this starts no more runs, and interrupts those on this machine. */
  signal: AbortSignal
  onNote: (message: string) => void
  /** Called whenever a run's status has changed. */
  onChange: (state: SweepRunState) => void
}

export interface LocalOptions extends SweepListeners {
  jobs: number
  verbose?: boolean
  /** Aborting this kills the runs that have not stopped. */
  kill: AbortSignal
}

/** Runs each of these until it stops, in a process of its own, and a few at a time. */
export async function sweepLocally(sweep: Sweep, states: SweepRunState[], options: LocalOptions): Promise<void> {
  const { signal, jobs, onNote, onChange } = options
  const isNew = states.some(({ status }) => status === 'pending')
  const workspaces = isNew ? await Workspaces.of(sweep) : undefined
  if (workspaces) onNote(workspaces.note)

  setMaxListeners(0, signal, options.kill)
  const queue = states.filter(({ status }) => status !== 'remote').values()
  const worker = async (): Promise<void> => {
    for (const { member } of queue) {
      if (signal.aborted) return
      const problem = await advance(member, workspaces, options).catch(messageOf)
      const state = await sweepRunStateOf(member)
      onChange({ ...state, reason: (canResume(state) && problem) || state.reason })
    }
  }
  await Promise.all(Array.from({ length: Math.min(jobs, states.length) }, worker))
}

/** Returns what went wrong, if the journal cannot record it. */
async function advance(
  member: Member,
  workspaces: Workspaces | undefined,
  options: LocalOptions,
): Promise<string | undefined> {
  const { signal, onChange } = options
  const { flowDigest, settings } = member.plan
  if (flowDigest !== undefined) assertFlowIs(flowDigest, settings.flow)
  const folder = createRunFolder(settings.dir, member.plan.id)
  // Another sweep may hold the run, or a process that has outlived one.
  while (holderOf(folder) && !signal.aborted) await sleep(POLL_MS)
  try {
    if (workspaces && !signal.aborted && !hasJournal(folder)) await create(member, workspaces)
  } catch (error) {
    if (codeOf(error) === 'locked') return advance(member, workspaces, options)
    throw error
  }
  const state = await sweepRunStateOf(member)
  if (signal.aborted || !canResume(state)) return undefined
  onChange({ ...state, status: 'running' })
  const problem = await resume(state, options)
  while (holderOf(folder) && !signal.aborted) await sleep(POLL_MS)
  return problem
}

/** Writes a new run's first record, after which it is resumed as any other is. */
function create(member: Member, workspaces: Workspaces): Promise<void> {
  return LockedJournal.hold(folderOf(member), async (journal) => {
    if (journal.records.length > 0) return
    const { plan } = member
    const settings = { ...plan.settings, workspace: await workspaces.make(plan.id) }
    journal.append(headerOf({ ...plan, settings }, journal.values), ...plan.warnings)
  })
}

async function resume({ member, settings }: SweepRunState, options: LocalOptions): Promise<string | undefined> {
  const { signal, kill, verbose } = options
  const cwd = fs.existsSync(settings.workspace) ? settings.workspace : process.cwd()
  const log = fs.openSync(path.join(folderOf(member), 'output.log'), 'a+', 0o600)
  const { size: from } = fs.fstatSync(log)
  const args = [COMMAND, 'resume', member.plan.id, `--dir=${settings.dir}`, ...(verbose ? ['--verbose'] : [])]
  // A person may have resumed the run with another file, which it then keeps.
  const digest = settings.flow === member.plan.settings.flow ? member.plan.flowDigest : undefined
  // In a session of its own it gets Ctrl-C once, from here, and not a second time from the terminal.
  const child = spawn(process.execPath, args, {
    cwd,
    env: { ...process.env, PWD: cwd, [DIGEST_VARIABLE]: digest },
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
    return /^error: (.+)/ms.exec(child.exitCode === 2 ? tailOf(log, from) : '')?.[1]?.trim()
  } finally {
    for (const relay of relays) relay[Symbol.dispose]()
    fs.closeSync(log)
  }
}

function tailOf(fd: number, from: number): string {
  const bytes = Buffer.alloc(TAIL_BYTES)
  const position = Math.max(from, fs.fstatSync(fd).size - TAIL_BYTES)
  return bytes.toString('utf8', 0, fs.readSync(fd, bytes, { position }))
}
