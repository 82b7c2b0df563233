import fs from 'node:fs'
import path from 'node:path'
import { codeOf, StepbookError } from '../../errors.js'
import { totalSpend } from '../../inspect/tree.js'
import { isMark, ProcessTree } from '../../process/tree.js'
import { Custody, stamp } from '../../run/custody.js'
import { History } from '../../run/history.js'
import { holderOf } from '../../run/lock.js'
import { isAlive } from '../../run/owner.js'
import type { WarnEntry } from '../../run/records.js'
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
  if (runner) await recordForcedEnd(stay, reason)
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

/** Writes the end that a runner did not live to write. */
async function recordForcedEnd(stay: Stay, reason: string): Promise<void> {
  await Custody.of(stay.folder, (custody) => {
    const { records } = custody
    if (new History(records).end) return
    const message = `The runner did not stop within ${RUNNER_GRACE_SECONDS} s, and was killed.`
    const warning: WarnEntry = { type: 'warn', code: 'runner_killed', message }
    // With the warning, the time up to now counts.
    const spend = totalSpend(new History([...records, ...stamp([warning], records.length)]))
    const { envelope_id } = stay.read().settings
    custody.append(warning, { type: 'end', status: 'interrupted', spend, envelope_id, reason })
  })
}

function signal(pid: number, name: NodeJS.Signals): void {
  try {
    process.kill(pid, name)
  } catch (error) {
    if (codeOf(error) !== 'ESRCH') throw error
  }
}
