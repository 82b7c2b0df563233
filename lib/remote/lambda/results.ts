import fs from 'node:fs'
import path from 'node:path'
import { codeOf, messageOf, StepbookError } from '../../errors.js'
import { journalOf, runFolder } from '../../run/index.js'
import { delay } from '../../timers.js'
import { readKnown } from '../away.js'
import { fetchRun } from '../fetch.js'
import { killRemote } from '../kill.js'
import type { RemoteOptions } from '../options.js'
import { remoteStatus } from '../status.js'
import { guestsOf, type Guest, type Rental } from './rentals.js'

/** What a try has however late it begins, as when a laptop wakes after the deadline. */
const LAST_TRY_SECONDS = 120
const STATUS_SECONDS = 60

/** Stops the runs that this computer handed to a machine, and brings them home. It gives up at the deadline. */
export async function saveResults(rental: Rental, options: RemoteOptions): Promise<void> {
  const seconds = Math.max((Date.parse(rental.deadline) - Date.now()) / 1000, LAST_TRY_SECONDS)
  const failures: StepbookError[] = []
  await within(seconds, options.signal, async (signal) => {
    for (const { id, dir } of await runsOn(rental)) {
      await bringHome(id, rental, { ...options, dir, signal }).catch((error: unknown) => {
        const message = `run ${id} could not be brought home: ${messageOf(error)}`
        failures.push(new StepbookError(codeOf(error) ?? 'unsaved', message))
      })
    }
  })
  if (failures[0]) throw new StepbookError(failures[0].code, failures.map(messageOf).join('\n'))
}

/** Whether a run may still be going there. A machine that does not say is taken to be busy. */
export async function isBusy(rental: Rental): Promise<boolean> {
  const mayBeGoing = ({ id, dir }: Guest): Promise<boolean> =>
    within(STATUS_SECONDS, undefined, (signal) => remoteStatus(id, { dir, signal })).then(
      ({ status }) => status === 'running' || status === 'unreachable',
      () => true,
    )
  return (await Promise.all((await runsOn(rental)).map(mayBeGoing))).includes(true)
}

async function bringHome(
  id: string,
  { name }: Rental,
  options: RemoteOptions & { signal: AbortSignal },
): Promise<void> {
  options.onNote?.(`Bringing run ${id} home from ${name}.`)
  // Of a run that cannot be stopped, a copy is still worth having.
  const unstopped = await killRemote(id, { ...options, reason: `its rented machine, ${name}, was about to end` }).then(
    () => 'it is still running.',
    messageOf,
  )
  for (;;) {
    try {
      if ((await fetchRun(id, options)).target === null) return
      throw new StepbookError('unsaved', unstopped)
    } catch (error) {
      // Another process is fetching it.
      if (codeOf(error) !== 'locked') throw error
      await delay(1, options.signal)
    }
  }
}

/** The runs that this computer handed to the machine, and that it still owns. */
async function runsOn(rental: Rental): Promise<Guest[]> {
  const guests = guestsOf(rental)
  const answers = await Promise.all(guests.map((guest) => mayBeOn(rental, guest)))
  return guests.filter((_, index) => answers[index])
}

/** A run that cannot be read is left for the fetch to report, as when its project has been moved or unmounted. */
async function mayBeOn(rental: Rental, { id, dir }: Guest): Promise<boolean> {
  const folder = runFolder(dir, id)
  if (!fs.existsSync(path.dirname(folder))) return true
  // A new run whose handoff failed has no journal.
  if (!fs.existsSync(journalOf(folder))) return false
  return readKnown(id, dir).then(
    ({ away }) => away?.handoff.rental === rental.id,
    () => true,
  )
}

/**
 * Gives some work a signal that aborts after this long, and does not wait for work that ignores it. It goes by the
 * clock, since a timer stands still while a laptop sleeps and the bill does not.
 */
function within<Result>(
  seconds: number,
  outer: AbortSignal | undefined,
  work: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  const timeout = new AbortController()
  const end = Date.now() + seconds * 1000
  return new Promise((resolve, reject) => {
    const looking = setInterval(() => {
      if (Date.now() < end) return
      clearInterval(looking)
      timeout.abort(new StepbookError('timeout', 'there was no more time to bring its runs home.'))
      reject(timeout.signal.reason)
    }, 1000)
    void work(AbortSignal.any([timeout.signal, ...(outer ? [outer] : [])]))
      .then(resolve, reject)
      .finally(() => clearInterval(looking))
  })
}
