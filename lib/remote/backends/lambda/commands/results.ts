import fs from 'node:fs'
import path from 'node:path'
import { codeOf, messageOf, StepbookError } from '../../../../errors.js'
import { hasJournal, runFolder } from '../../../../run/index.js'
import { delay } from '../../../../timers.js'
import { fetchRun, killRemote, readKnownRun, remoteStatus } from '../../../commands/index.js'
import type { RemoteOptions } from '../../../options.js'
import { hostedRunsOf, type HostedRun, type Rental } from '../rentals.js'

/** The least time that an attempt gets, however late it begins, as when a laptop wakes after the deadline. */
const MIN_FETCH_SECONDS = 120
const STATUS_SECONDS = 60

/** Stops and fetches the runs that this computer handed to a machine. It gives up at the deadline. */
export async function fetchHostedRuns(rental: Rental, options: RemoteOptions): Promise<void> {
  const seconds = Math.max((Date.parse(rental.deadline) - Date.now()) / 1000, MIN_FETCH_SECONDS)
  const failures: StepbookError[] = []
  await within(seconds, options.signal, async (signal) => {
    for (const { id, dir } of await runsOn(rental)) {
      await stopAndFetch(id, rental, { ...options, dir, signal }).catch((error: unknown) => {
        const message = `run ${id} could not be fetched: ${messageOf(error)}`
        failures.push(new StepbookError(codeOf(error) ?? 'unsaved', message))
      })
    }
  })
  if (failures[0]) throw new StepbookError(failures[0].code, failures.map(messageOf).join('\n'))
}

/** Whether a run may still be running there. A machine that does not answer counts as busy. */
export async function isBusy(rental: Rental): Promise<boolean> {
  const mayBeRunning = ({ id, dir }: HostedRun): Promise<boolean> =>
    within(STATUS_SECONDS, undefined, (signal) => remoteStatus(id, { dir, signal })).then(
      ({ status }) => status === 'running' || status === 'unreachable',
      () => true,
    )
  return (await Promise.all((await runsOn(rental)).map(mayBeRunning))).includes(true)
}

async function stopAndFetch(
  id: string,
  { name }: Rental,
  options: RemoteOptions & { signal: AbortSignal },
): Promise<void> {
  options.onNote?.(`Fetching run ${id} from ${name}.`)
  // A copy is worth having even of a run that cannot be stopped.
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
async function runsOn(rental: Rental): Promise<HostedRun[]> {
  const runs = hostedRunsOf(rental)
  const answers = await Promise.all(runs.map((run) => mayBeOn(rental, run)))
  return runs.filter((_, index) => answers[index])
}

/** A run that cannot be read is left for the fetch to report, as when its project has been moved or unmounted. */
async function mayBeOn(rental: Rental, { id, dir }: HostedRun): Promise<boolean> {
  const folder = runFolder(dir, id)
  if (!fs.existsSync(path.dirname(folder))) return true
  // A new run whose handoff failed has no journal.
  if (!hasJournal(folder)) return false
  return readKnownRun(id, dir).then(
    ({ remote }) => remote?.handoff.rental === rental.id,
    () => true,
  )
}

/**
 * Runs some work with a signal that aborts after this long, and does not wait for work that ignores it. It polls the
 * clock, since timers pause while a laptop sleeps and the bill does not.
 */
function within<Result>(
  seconds: number,
  outer: AbortSignal | undefined,
  work: (signal: AbortSignal) => Promise<Result>,
): Promise<Result> {
  const timeout = new AbortController()
  const end = Date.now() + seconds * 1000
  return new Promise((resolve, reject) => {
    const timer = setInterval(() => {
      if (Date.now() < end) return
      clearInterval(timer)
      timeout.abort(new StepbookError('timeout', 'there was no more time to fetch its runs.'))
      reject(timeout.signal.reason)
    }, 1000)
    void work(AbortSignal.any([timeout.signal, ...(outer ? [outer] : [])]))
      .then(resolve, reject)
      .finally(() => clearInterval(timer))
  })
}
