import fs from 'node:fs'
import { messageOf, Refusal } from '../../errors.js'
import { checkOutSnapshot, removeWorktree } from '../../git/index.js'
import type { RunHandle } from '../engine/index.js'
import type { Flow } from '../loader/index.js'
import {
  existingWorkspace,
  findStep,
  History,
  settingsOnly,
  type Entry,
  type ForkEntry,
  type JournalRecord,
  type OnceCall,
  type Settings,
} from '../state/index.js'
import { storeFor, locatedSettings, newRunId, worktreeOf, type LoadedRun, type LockedRun } from '../store/index.js'
import type { RunResult } from './drive.js'
import { markLatest } from './open-run.js'
import type { HostOptions } from './options.js'
import { newNonce } from './plan.js'
import { resumeRun, type ResumeOptions } from './resume.js'

interface ForkOptions extends Omit<Partial<ResumeOptions>, 'answers'> {
  /** The first step to redo. */
  from: string
}

/**
 * Starts a new run that keeps what another had finished before a step, with its spend, and redoes the rest under new
 * keys. Its journal begins as a copy of the original's, up to the call of that step.
 */
export async function forkRun(
  original: LoadedRun,
  flow: Flow | undefined,
  options: ForkOptions,
  host: HostOptions = {},
): Promise<RunResult> {
  const { id = newRunId() } = options
  const store = await storeFor(options)
  const dir = store.dir
  await store.assertFree(id)
  const from = findStep(options.from, [...original.history.root.descendants()], `a step of run ${original.header.id}`)
  const cut = original.records.findIndex(
    (record) => record.type !== 'run' && record.type !== 'warn' && record.id === from.id,
  )
  const kept = original.records.slice(0, cut)
  // The first line of a fork is younger than the records that it copied, whose time counts all the same.
  const began = kept[1] && kept[1].at < original.header.at ? kept[1].at : original.header.at
  const before = new History([{ ...original.header, at: began }, ...kept.slice(1)])

  const once = onceStepsOf(original).filter((step) => !before.get(step.id)?.result)
  const retried = (options.retry ?? []).map((name) => findStep(name, once, 'a once step that the fork would repeat').id)
  const settings = { ...locatedSettings(original), dir }
  const files = await rewind(settings, kept, worktreeOf(dir, id), options.workspace)
  const fork: ForkEntry = {
    type: 'fork',
    run: original.header.id,
    step: from.id,
    seconds: before.root.seconds,
    once: once.filter((step) => !retried.includes(step.id)),
    ...settingsOnly(settings),
    workspace: files.workspace,
  }

  const header = { ...original.header, at: new Date().toISOString(), id, nonce: newNonce(), sweep: undefined }
  const locked = await store.create(id)
  let run: RunHandle | undefined
  let hasBegun = false
  try {
    await writeCopy(locked, original, [header, ...kept.slice(1), fork])
    const onRecord = (record: JournalRecord): void => {
      if (!hasBegun && run) markLatest(store, run)
      hasBegun = true
      options.onRecord?.(record)
    }
    const onOpen = (opened: RunHandle): void => {
      run = opened
      if (files.warning) run.warn('files_not_rewound', files.warning)
      host.onOpen?.(run)
    }
    const retry = retried.filter((step) => before.get(step))
    return await resumeRun(flow, { ...options, id, dir, retry, onRecord }, { ...host, onOpen })
  } catch (error) {
    if (error instanceof Refusal && !hasBegun) {
      await store.remove(id)
      await files.undo?.()
    }
    throw error
  }
}

async function writeCopy(locked: LockedRun, original: LoadedRun, entries: Entry[]): Promise<void> {
  try {
    locked.values.copyFrom(original.values)
    await locked.appendAll(entries)
  } finally {
    await locked.release()
  }
}

/** The once steps that may have taken effect in a run, or in those that it was forked from. */
function onceStepsOf({ history }: LoadedRun): OnceCall[] {
  const own = [...history.root.descendants()].filter((step) => step.once)
  const inherited = history.onceBeforeFork.filter(({ id }) => !own.some((step) => step.id === id))
  return [...own.map(({ id, name, input }) => ({ id, name, input })), ...inherited]
}

interface Files {
  workspace: string
  warning?: string
  undo?: () => Promise<void>
}

/** Checks out the files as they were at its step, if the original recorded them. */
async function rewind(
  { workspace }: Settings,
  kept: JournalRecord[],
  worktree: string,
  given?: string,
): Promise<Files> {
  const snapshot = kept.findLast((record) => typeof record.snapshot === 'string')?.snapshot
  if (typeof snapshot !== 'string' || given !== undefined) {
    const why =
      given === undefined ? 'Start a run with --snapshots to have that done.' : 'It uses the workspace that was named.'
    const message = `The files are not rewound for this fork: they are as they are now. ${why}`
    return { workspace, warning: message }
  }
  // A fork's own worktree may have been cleared away, and its snapshots are still in the first run's repository.
  const repository = !fs.existsSync(workspace) && kept[0]?.type === 'run' ? kept[0].workspace : workspace
  try {
    return {
      workspace: await checkOutSnapshot(existingWorkspace(repository), snapshot, worktree),
      undo: () => removeWorktree(repository, worktree),
    }
  } catch (error) {
    const advice = 'To fork with the files as they are now, pass --workspace.'
    throw new Refusal('no_snapshot', `the files cannot be rewound: ${messageOf(error).trim()}\n${advice}`, {
      cause: error,
    })
  }
}
