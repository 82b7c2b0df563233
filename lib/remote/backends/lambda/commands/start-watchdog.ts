import { spawn } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import path from 'node:path'
import { fileURLToPath } from 'node:url'
import { StepbookError } from '../../../../errors.js'
import { rentalFolder } from '../rentals.js'

/**
 * Starts the process that ends a rental if this one cannot, and returns its pid once it is watching. It has its own
 * session, so neither Ctrl-C nor a closed terminal reaches it, and it gets the API key through its environment.
 */
export async function startWatchdog(id: string): Promise<number> {
  const logFile = path.join(rentalFolder(id), 'watchdog.log')
  const log = fs.openSync(logFile, 'a', 0o600)
  const program = fileURLToPath(new URL('./rental-watchdog.js', import.meta.url))
  const child = spawn(process.execPath, [program, id], { cwd: '/', detached: true, stdio: ['ignore', log, log, 'ipc'] })
  fs.closeSync(log)
  const isWatching = await Promise.race([
    once(child, 'message').then(() => true),
    once(child, 'exit').then(() => false),
  ])
  if (!isWatching || child.pid === undefined) {
    throw new StepbookError('no_watchdog', `the watchdog did not start, so nothing is launched. See ${logFile}.`)
  }
  child.disconnect()
  child.unref()
  return child.pid
}
