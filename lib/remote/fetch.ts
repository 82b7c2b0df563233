import { commitsOf } from '../git/index.js'
import { LockedJournal } from '../run/index.js'
import { folderOfRun, knownFrom, machineOf, type Away } from './away.js'
import { Box } from './box/client.js'
import type { Standing } from './box/protocol.js'
import { meter } from './box/wire.js'
import { newTransfer } from './deliver.js'
import { placeAtHome } from './home-place.js'
import { repositoryOf, takeCopy } from './homecoming.js'
import { refundOf } from './lambda/charges.js'
import type { RemoteOptions } from './options.js'
import { keepOnly, lacking, listFolder, sizeOf, writeListed } from './parcel/files.js'
import { stateIn } from './parcel/parcel.js'
import { isLoss, rescue } from './rescue.js'
import { statusAtHome, statusOn, type RemoteStatus } from './status.js'

export interface FetchOptions extends RemoteOptions {
  /**
   * Why the run must come home whatever its state. It is stopped if it is running, and if its machine is lost, it is
   * taken from its mirror or its last copy. Only then can work be repeated.
   */
  override?: string
}

/**
 * Copies a run's journal, logs, artifacts and commits to this machine. A run that has stopped comes home with them, and
 * its `target` is then null. One that is running goes on where it is.
 */
export async function fetchRun(run?: string, options: FetchOptions = {}): Promise<RemoteStatus> {
  return LockedJournal.hold(await folderOfRun(run, options.dir), async (custody) => {
    const { id, away } = knownFrom(custody)
    if (!away) return statusAtHome(knownFrom(custody))
    const override = options.override?.trim()
    try {
      const standing = await Box.visit(machineOf(away), options, async (box) => {
        if (override) await box.call('kill', { ...away.stay.address, reason: `it was taken away: ${override}` })
        return fetchFrom(box, custody, away, options)
      })
      if (standing.status === 'running') return statusOn(away.target, id, standing)
    } catch (error) {
      options.signal?.throwIfAborted()
      if (!override || !isLoss(error)) throw error
      await rescue(custody, away, error, { ...options, override })
    }
    return statusAtHome(knownFrom(custody))
  })
}

/** The box gives a run up before this machine takes it, so a fetch that dies between the two need only be repeated. */
export async function fetchFrom(
  box: Box,
  custody: LockedJournal,
  away: Away,
  options: FetchOptions,
): Promise<Standing> {
  const { address } = away.stay
  const repository = await repositoryOf(knownFrom(custody))
  const known = await repository.existing(commitsOf(stateIn(custody.folder).code))
  const download = async (root: string): Promise<Standing> => {
    const atHand = listFolder(root)
    const answer = box.converse('pack', { ...address, atHand, known })
    for await (const { reply, bytes } of answer) {
      const wanted = lacking(reply.files, atHand)
      const counted = meter('Fetching the run', sizeOf(wanted), options)
      for (const file of wanted) await writeListed(root, file, counted(bytes(file.size)))
      keepOnly(root, reply.files)
      return reply.standing
    }
    throw box.failure('it gave no answer')
  }
  const standing = await takeCopy(custody, download, options)
  if (standing.status === 'running') return standing

  const place = await placeAtHome(custody, away, options)
  const transfer = newTransfer()
  await box.call('release', { ...address, records: custody.records.length, transfer })
  custody.append({ type: 'handoff', target: null, transfer, ...place, usd: await refundOf(away.handoff) })
  return standing
}
