// The process that `startWatchdog` starts. It lives until its rental is confirmed to have ended.
import { messageOf } from '../../errors.js'
import { maskText } from '../../formats/secrets.js'
import { Lambda } from './api.js'
import { endRental, whyDue } from './end.js'
import { closingTime, has, isOverdue, readRental, takeRole } from './rentals.js'
import { saveResults } from './results.js'
import { isInstanceOf } from './tags.js'
import { terminateInstance } from './terminate.js'

/** A timer stands still while a laptop sleeps, so the clock is read at least this often. */
const LOOK_SECONDS = 30

// A full disk must not end the watch along with its log.
process.stderr.on('error', () => undefined)

const lambda = new Lambda()
const first = await readRental(process.argv[2] ?? '')
const role = await takeRole(first.id, 'watchdog')
// A client that has died meanwhile is just what this is for.
process.send?.('on watch', () => undefined)
log(`Watching ${first.name} until ${first.deadline}.`)

while (!(await look().catch((error: unknown) => log(messageOf(error))))) {
  const untilDeadline = (Date.parse(first.deadline) - Date.now()) / 1000
  await lambda.pause(untilDeadline > 0 ? Math.min(untilDeadline, LOOK_SECONDS) : LOOK_SECONDS)
}
log(`${first.name} has ended.`)
role.release()

/** Does what is due, and gives whether the rental is over. */
async function look(): Promise<boolean> {
  const rental = await readRental(first.id).catch(() => undefined)
  if (!rental) return isOverdue(first) && endByTags()
  if (rental.hasEnded) return true

  const why = await whyDue(lambda, rental)
  if (why !== undefined) {
    log(`Ending ${rental.name}: ${why}.`)
    return endRental(lambda, rental, { onNote: log })
  }
  if (Date.now() < closingTime(rental) || has(rental, 'client')) return false
  await saveResults(rental, { onNote: log }).catch((error: unknown) => log(messageOf(error)))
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
