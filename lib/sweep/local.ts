import { setMaxListeners } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { codeOf, messageOf } from '../errors.js'
import { assertFlowIs, createRunFolder, hasJournal, headerOf, holderOf, LockedJournal } from '../run/index.js'
import { applyCap } from './cap.js'
import { resumeInChild, type ChildOptions } from './child-process.js'
import { resumeInProcess, type InProcessOptions } from './in-process.js'
import type { Member, Sweep } from './plan.js'
import { canResume, folderOf, sweepRunStateOf, type SweepRunState } from './run-state.js'
import { Workspaces } from './workspaces.js'

const POLL_MS = 250

/** How a sweep reports to its caller. */
export interface SweepListeners {
  /** Aborting this starts no more runs, and interrupts those on this machine. */
  signal: AbortSignal
  onNote: (message: string) => void
  /** Called whenever a run's status has changed. */
  onChange: (state: SweepRunState) => void
}

export interface LocalOptions extends SweepListeners, ChildOptions {
  jobs: number
  /** With this, the runs share this process and the sweep's workspace. Otherwise each has its own of both. */
  inProcess?: InProcessOptions
}

/** Runs each of these until it stops, a few at a time. Once one has hit the sweep's cap, no more are started. */
export async function sweepLocally(sweep: Sweep, states: SweepRunState[], options: LocalOptions): Promise<void> {
  const { signal, jobs, inProcess, onNote, onChange } = options
  const isNew = states.some(({ status }) => status === 'pending')
  const workspaces = isNew && !inProcess ? await Workspaces.of(sweep) : undefined
  if (workspaces) onNote(workspaces.note)

  setMaxListeners(0, signal, options.kill)
  const queue = states.filter(({ status }) => status !== 'remote').values()
  let hasHitCap = false
  const worker = async (): Promise<void> => {
    for (const { member } of queue) {
      if (signal.aborted || hasHitCap) return
      const problem = await advance(sweep, member, workspaces, options).catch(messageOf)
      const state = await sweepRunStateOf(member)
      if (state.hasHitCap) hasHitCap = true
      onChange({ ...state, reason: (canResume(state) && problem) || state.reason })
    }
  }
  await Promise.all(Array.from({ length: Math.min(jobs, states.length) }, worker))
}

/** Returns what went wrong, if the journal cannot record it. */
async function advance(
  sweep: Sweep,
  member: Member,
  workspaces: Workspaces | undefined,
  options: LocalOptions,
): Promise<string | undefined> {
  const { signal, inProcess, onChange } = options
  const { flowDigest, settings } = member.plan
  if (flowDigest !== undefined) assertFlowIs(flowDigest, settings.flow)
  const folder = createRunFolder(settings.dir, member.plan.id)
  // Another sweep may hold the run, or a process that has outlived one.
  while (holderOf(folder) && !signal.aborted) await sleep(POLL_MS)
  if (signal.aborted) return undefined
  try {
    if (hasJournal(folder)) await applyCap(sweep, member)
    else if (workspaces || inProcess) await create(member, workspaces)
  } catch (error) {
    if (codeOf(error) === 'locked') return advance(sweep, member, workspaces, options)
    throw error
  }
  const state = await sweepRunStateOf(member)
  if (signal.aborted || !canResume(state)) return undefined
  onChange({ ...state, status: 'running' })
  const problem = await (inProcess ? resumeInProcess(state, inProcess, options) : resumeInChild(state, options))
  while (holderOf(folder) && !signal.aborted) await sleep(POLL_MS)
  return problem
}

/** Writes a new run's first record, after which it is resumed as any other is. */
function create(member: Member, workspaces: Workspaces | undefined): Promise<void> {
  return LockedJournal.hold(folderOf(member), async (journal) => {
    if (journal.records.length > 0) return
    const { plan } = member
    const settings = { ...plan.settings, workspace: (await workspaces?.make(plan.id)) ?? plan.settings.workspace }
    journal.append(headerOf({ ...plan, settings }, journal.values), ...plan.warnings)
  })
}
