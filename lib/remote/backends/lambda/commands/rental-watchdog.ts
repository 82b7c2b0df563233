// The process that `startWatchdog` starts. It lives until its rental is confirmed to have ended.
import { messageOf } from '../../../../errors.js'
import { maskText } from '../../../../formats/secrets.js'
import { Lambda } from '../api.js'
import { isOverdue, isRoleFilled, readRental, stopRunsAt, takeRole } from '../rentals.js'
import { isInstanceOf } from '../tags.js'
import { terminateInstance } from '../terminate.js'
import { endRental, whyDue } from './end.js'
import { fetchHostedRuns } from './results.js'

/** Timers pause while a laptop sleeps, so the clock is read at least this often. */
const POLL_SECONDS = 30

// A full disk must not end the watchdog along with its log.
process.stderr.on('error', () => undefined)

// Stepbook may be updated or removed before the deadline, so all that a termination needs is loaded now.
await import('../http.js')

const lambda = new Lambda()
const first = await readRental(process.argv[2] ?? '')
const role = await takeRole(first.id, 'watchdog')
// The client may have died meanwhile, which is the very case that the watchdog is for.
process.send?.('watching', () => undefined)
log(`Watching ${first.name} until ${first.deadline}.`)

while (!(await check().catch((error: unknown) => log(messageOf(error))))) {
  const untilDeadline = (Date.parse(first.deadline) - Date.now()) / 1000
  await lambda.pause(untilDeadline > 0 ? Math.min(untilDeadline, POLL_SECONDS) : POLL_SECONDS)
}
log(`${first.name} has ended.`)
role.release()

/** Does what is due, and returns whether the rental is over. */
async function check(): Promise<boolean> {
  const rental = await readRental(first.id).catch(() => undefined)
  if (!rental) return isOverdue(first) && endByTags()
  if (rental.hasEnded) return true

  const why = await whyDue(lambda, rental)
  if (why !== undefined) {
    log(`Ending ${rental.name}: ${why}.`)
    return endRental(lambda, rental, { onNote: log })
  }
  if (Date.now() < stopRunsAt(rental) || isRoleFilled(rental, 'client')) return false
  await fetchHostedRuns(rental, { onNote: log }).catch((error: unknown) => log(messageOf(error)))
  return isOverdue(rental) && endRental(lambda, rental, { onNote: log, discard: true })
}

/** The rental's journal has been removed or damaged, which does nothing to stop the bill. */
async function endByTags(): Promise<boolean> {
  const instances = (await lambda.instances()).filter((each) => isInstanceOf(first, each))
  for (const { id } of instances) await terminateInstance(lambda, { ...first, instance: id }, { onNote: log })
  return true
}

function log(message: string): void {
  process.stderr.write(`${new Date().toISOString()} ${maskText(message)}\n`)
}
