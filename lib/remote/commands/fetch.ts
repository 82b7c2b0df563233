import { codeOf, messageOf } from '../../errors.js'
import { commitsOf } from '../../git/index.js'
import { LockedJournal, type HandoffEntry } from '../../run/index.js'
import { billingOf } from '../backends/index.js'
import type { RemoteState } from '../host/index.js'
import { manifestNoteSchema, mirrorAccess, openMirror } from '../mirror/index.js'
import { transferCounter, type RemoteOptions } from '../options.js'
import {
  keepOnly,
  listFolder,
  missingFrom,
  PAYLOAD_JOURNAL,
  sizeOf,
  stateIn,
  writeFileEntry,
} from '../payload/index.js'
import { Host } from '../rpc/index.js'
import { newTransferId } from './deliver.js'
import { importPayload, localPathsFor, repositoryOf } from './import.js'
import { folderOfRun, knownRunOf, targetOf, type RemoteLocation } from './known-run.js'
import { localStatusOf, statusOn, type RemoteStatus } from './status.js'

/** A host that was wiped may be gone, or may show another host key. One that rejects a login is still there. */
const HOST_LOST_CODES = ['unreachable', 'run_lost', 'unknown_target', 'host_key_changed', 'host_key_unknown']

interface FetchOptions extends RemoteOptions {
  /**
   * Why the run must be taken back whatever its state. It is stopped if it is running, and if its host is lost, it is
   * taken from its mirror or its last copy. Only then can work be repeated.
   */
  override?: string
}

/**
 * Copies a run's journal, logs, artifacts and commits to this machine. If the run has stopped, this machine owns it
 * again, and its `target` is then null. One that is running continues where it is.
 */
export async function fetchRun(run?: string, options: FetchOptions = {}): Promise<RemoteStatus> {
  return LockedJournal.hold(await folderOfRun(run, options.dir), async (journal) => {
    const { id, remote } = knownRunOf(journal)
    if (!remote) return localStatusOf(knownRunOf(journal))
    const override = options.override?.trim()
    try {
      const state = await Host.withConnection(targetOf(remote), options, async (host) => {
        if (override) await host.call('kill', { ...remote.runDir.address, reason: `it was taken away: ${override}` })
        return fetchFrom(host, journal, remote, options)
      })
      if (state.status === 'running') return statusOn(remote.target, id, state)
    } catch (error) {
      options.signal?.throwIfAborted()
      if (!override || !isHostLost(error)) throw error
      await rescue(journal, remote, error, { ...options, override })
    }
    return localStatusOf(knownRunOf(journal))
  })
}

/** The host releases a run before this machine takes it, so a fetch that dies between the two need only be repeated. */
export async function fetchFrom(
  host: Host,
  journal: LockedJournal,
  remote: RemoteLocation,
  options: FetchOptions,
): Promise<RemoteState> {
  const { address } = remote.runDir
  const repository = await repositoryOf(knownRunOf(journal))
  const known = await repository.existing(commitsOf(stateIn(journal.folder).code))
  const download = async (root: string): Promise<RemoteState> => {
    const present = listFolder(root)
    const answer = host.stream('pack', { ...address, atHand: present, known })
    for await (const { reply, bytes } of answer) {
      const wanted = missingFrom(reply.files, present)
      const counted = transferCounter('Fetching the run', sizeOf(wanted), options)
      for (const file of wanted) await writeFileEntry(root, file, counted(bytes(file.size)))
      keepOnly(root, reply.files)
      return reply.standing
    }
    throw host.failure('it sent no reply')
  }
  const state = await importPayload(journal, download, options)
  if (state.status === 'running') return state

  const place = await localPathsFor(journal, remote, options)
  const transfer = newTransferId()
  await host.call('release', { ...address, records: journal.records.length, transfer })
  await takeOwnership(journal, remote, { transfer, ...place })
  return state
}

/** Records that this machine owns the run again, and refunds the part of a rental that it did not use. */
async function takeOwnership(
  journal: LockedJournal,
  { handoff }: RemoteLocation,
  fields: Omit<HandoffEntry, 'type' | 'target' | 'usd'>,
): Promise<void> {
  journal.append({ type: 'handoff', target: null, ...fields, usd: await billingOf(handoff).refund(handoff) })
}

export function isHostLost(error: unknown): boolean {
  return HOST_LOST_CODES.includes(codeOf(error) ?? '')
}

/** The error's message without its closing advice, which is for someone who has not yet chosen how to continue. */
export function withoutAdvice(loss: unknown): string {
  return messageOf(loss).replace(/ Continue from .*/, '')
}

/** Takes a run from a host that cannot release it. This is the only way in which finished work can be repeated. */
async function rescue(
  journal: LockedJournal,
  remote: RemoteLocation,
  loss: unknown,
  options: FetchOptions & { override: string },
): Promise<void> {
  const { onNote, override } = options
  const transfer = newTransferId()
  onNote?.(`${remote.target} cannot release the run: ${withoutAdvice(loss)}`)
  const source = (await copyFromMirror(journal, remote, transfer, options)) ? 'its mirror' : 'its last copy here'
  const { seq, at } = journal.records.at(-1) ?? remote.handoff
  const place = await localPathsFor(journal, remote, options)
  await takeOwnership(journal, remote, { transfer, ...place, override })

  onNote?.(
    `Run ${journal.id} continues from ${source}, which ends at record ${seq} of ${at}. Steps and spend since then may ` +
      'happen again, and the run waits before the first once steps that it meets.',
  )
  if (remote.handoff.mirror !== undefined) return
  onNote?.(
    `If ${remote.target} comes back, stop the run there with "remote kill ${journal.id} --target ${remote.target}".`,
  )
}

/** Returns whether the mirror's copy was used. The lease is taken first, so that the copy cannot change meanwhile. */
async function copyFromMirror(
  journal: LockedJournal,
  { handoff }: RemoteLocation,
  transfer: string,
  options: FetchOptions,
): Promise<boolean> {
  if (handoff.mirror === undefined) return false
  const store = await openMirror(knownRunOf(journal).header, mirrorAccess(handoff.mirror), options.signal)
  try {
    await store.take(transfer)
  } catch (error) {
    // A store that does not answer may still have the newer copy, but a bucket that is gone has none.
    if (codeOf(error) !== 'no_bucket') throw error
    options.onNote?.(`The mirror is gone too: ${messageOf(error)}`)
    return false
  }
  const copy = await store.read()
  const isThisHandoff = manifestNoteSchema.safeParse(copy?.note).data?.transfer === handoff.transfer
  const size = copy?.files.find(({ name }) => name === PAYLOAD_JOURNAL)?.size ?? 0
  if (!isThisHandoff || size < journal.bytes) return false
  const onProgress = (done: number, total: number): void => options.onTransfer?.('Fetching the mirror', done, total)
  await importPayload(journal, (root) => store.download(root, onProgress), options)
  return true
}
