import fs from 'node:fs'
import path from 'node:path'
import { codeOf, StepbookError } from '../../errors.js'
import { isMark, ProcessTree } from '../../process/index.js'
import { holderOf, isAlive } from '../../run/index.js'
import { recordForcedEnd } from './ending.js'
import type { Stay } from './stay.js'
import { until } from './until.js'

/** How long a runner has to wind up and journal its end. */
export const RUNNER_GRACE_SECONDS = 5

/** Stops a run however stuck it is, with all that it has started, and sees to it that the journal says why. */
export async function halt(stay: Stay, reason: string): Promise<void> {
  const runner = holderOf(stay.folder)
  if (runner && isAlive(runner)) {
    stay.note('stop', reason)
    signal(runner.pid, 'SIGTERM')
    if (!(await until(() => !isAlive(runner), RUNNER_GRACE_SECONDS))) signal(runner.pid, 'SIGKILL')
  }
  await endProcesses(stay.folder, stay.mark)
  if (runner) await recordForcedEnd(stay, reason, RUNNER_GRACE_SECONDS)
}

/** Ends the commands that a run has in flight, and whatever carries these other marks. */
export async function endProcesses(folder: string, ...others: string[]): Promise<void> {
  const running = path.join(folder, 'running')
  const marks = [...others, ...(fs.existsSync(running) ? fs.readdirSync(running).filter(isMark) : [])]
  const survivors = (await Promise.all(marks.map((mark) => new ProcessTree(mark).end(1)))).flat()
  if (survivors.length === 0) return
  const pids = [...new Set(survivors)].join(', ')
  throw new StepbookError('command_survives', `run ${path.basename(folder)} left pid ${pids}, which KILL does not end.`)
}

function signal(pid: number, name: NodeJS.Signals): void {
  try {
    process.kill(pid, name)
  } catch (error) {
    if (codeOf(error) !== 'ESRCH') throw error
  }
}
