import { codeOf, StepbookError } from '../../errors.js'
import { runFolder } from '../../run/folder.js'
import { ownerElsewhere } from '../../run/handoffs.js'
import { readJournal } from '../../run/records.js'
import type { RemoteOptions } from '../options.js'
import { guestsOf, type Guest, type Rental } from './rentals.js'

export async function saveResults(rental: Rental, _options: RemoteOptions): Promise<void> {
  const [run] = await runsOn(rental)
  if (run) throw new StepbookError('unsaved', `run ${run.id} has not come home.`)
}

export async function isBusy(rental: Rental): Promise<boolean> {
  return (await runsOn(rental)).length > 0
}

/** The runs that this computer handed to the machine, and that it still owns. */
async function runsOn(rental: Rental): Promise<Guest[]> {
  const away: Guest[] = []
  for (const guest of guestsOf(rental)) {
    const folder = runFolder(guest.dir, guest.id)
    const records = await readJournal(folder).catch((error: unknown) => {
      if (codeOf(error) === 'no_such_run') return []
      throw error
    })
    if (ownerElsewhere(records, folder)?.target === rental.name) away.push(guest)
  }
  return away
}
