import { spawn } from 'node:child_process'
import fs from 'node:fs'
import path from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { messageOf, Refusal, StepbookError } from '../errors.js'
import { readTail } from '../journal.js'
import { createRunFolder, holderOf } from '../run/index.js'
import type { Runs } from './runs.js'

const BIN = fileURLToPath(new URL('../../bin/run.js', import.meta.url))
const URL_VARIABLE = 'STEPBOOK_STORE_SECRET'
const POLL_MS = 50
const MESSAGE_BYTES = 16_384
const { O_APPEND, O_CREAT, O_NOFOLLOW, O_RDWR } = fs.constants

/**
 * Runs a CLI command on a run, in a process that outlives this one, and resolves once the journal shows that it has
 * started. If the command is refused, this throws its error. Its output goes to `printed.log` in the run's folder.
 */
export async function detach(runs: Runs, id: string, args: string[]): Promise<void> {
  const { url } = runs.store
  const folder = createRunFolder(runs.dir, id)
  const before = await lastStartSeq(runs, id)
  const parks = runs.hasWorker || (before > 0 && (await runs.read(id)).history.end?.parked)
  const hasStarted = async (): Promise<boolean> => (await lastStartSeq(runs, id)) > before
  const fd = fs.openSync(path.join(folder, 'printed.log'), O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW, 0o600)
  try {
    const { size } = fs.fstatSync(fd)
    // Other users can read a command line, and the URL may hold a password.
    const flags = [`--dir=${runs.dir}`, '--quiet', url && `--store=env:${URL_VARIABLE}`, parks && '--park']
    const child = await started([...args, ...flags.filter((flag) => typeof flag === 'string')], fd, url)
    while (child.exitCode === null && child.signalCode === null) {
      if ((url || holderOf(folder)?.pid === child.pid) && (await hasStarted())) return
      await sleep(POLL_MS)
    }
    if (child.exitCode === 2) throw new Refusal('refused', lastError(fd, size))
    if (child.exitCode === 0 || (await hasStarted())) return
    const ending = child.signalCode ?? `exit code ${child.exitCode}`
    throw new StepbookError(
      'not_started',
      `the run ended with ${ending} before it began.\n${lastError(fd, size)}`.trim(),
    )
  } finally {
    fs.closeSync(fd)
  }
}

function started(args: string[], output: number, url: string | undefined): Promise<ReturnType<typeof spawn>> {
  return new Promise<ReturnType<typeof spawn>>((resolve, reject) => {
    const child = spawn(process.execPath, [BIN, ...args], {
      env: { ...process.env, [URL_VARIABLE]: url },
      detached: true,
      stdio: ['ignore', output, output],
    })
    child.on('spawn', () => resolve(child)).on('error', reject)
    child.unref()
  }).catch((error: unknown) => {
    const advice = 'An answer may be too long for a command line, or hold a NUL.'
    throw new Refusal('not_started', `the run's process could not be started: ${messageOf(error)}. ${advice}`)
  })
}

/** The `seq` of the record with which a process last began. A fork has not begun while its journal is only a copy. */
async function lastStartSeq(runs: Runs, id: string): Promise<number> {
  const liveRun = await runs.read(id).catch(() => undefined)
  const start = liveRun?.runLevelRecords.findLast(({ type }) => type === 'run' || type === 'resume' || type === 'fork')
  return start && start.type !== 'fork' ? start.seq : 0
}

/** The command's error, without what the flow printed before it or the command that it suggests after it. */
function lastError(fd: number, since: number): string {
  const text = readTail(fd, MESSAGE_BYTES, since)
  return (text.split(/^error: /m).at(-1) ?? '').replace(/\n {2}resume .*\s*$/, '').trim()
}
