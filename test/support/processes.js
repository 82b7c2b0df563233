import { spawnSync } from 'node:child_process'
import fs from 'node:fs'
import { until } from './run.js'

/** Whether a process runs. One that has died and waits to be reaped does not. */
export function isRunning(pid) {
  return /^[^Z]/.test(spawnSync('ps', ['-o', 'stat=', '-p', String(pid)], { encoding: 'utf8' }).stdout.trim())
}

/** The pids that a command writes to a file, one a line, once there are this many. */
export function pidsIn(file, count) {
  return until(() => {
    const pids = (fs.existsSync(file) && fs.readFileSync(file, 'utf8').match(/\d+(?=\n)/g)) || []
    return pids.length >= count && pids.map(Number)
  })
}
