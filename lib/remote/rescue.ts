// Takes a run from a machine that cannot give it up. This is the one way in which finished work can be done again.
import { codeOf, messageOf } from '../errors.js'
import { JOURNAL_FILE, type LockedJournal } from '../run/index.js'
import { knownFrom, type Away } from './away.js'
import { newTransfer } from './deliver.js'
import type { FetchOptions } from './fetch.js'
import { placeAtHome } from './home-place.js'
import { takeCopy } from './homecoming.js'
import { refundOf } from './lambda/charges.js'
import { mirrorAccess } from './mirror/location.js'

/** A machine that was wiped may be gone, or may answer as a stranger. One that turns a login down is still there. */
const SIGNS_OF_LOSS = ['unreachable', 'run_lost', 'unknown_target', 'host_key_changed', 'host_key_unknown']

export function isLoss(error: unknown): boolean {
  return SIGNS_OF_LOSS.includes(codeOf(error) ?? '')
}

/** What a loss was. Its last sentence, on how to go on, is for someone who has not yet chosen to. */
export function withoutAdvice(loss: unknown): string {
  return messageOf(loss).replace(/ Go on from .*/, '')
}

export async function rescue(
  custody: LockedJournal,
  away: Away,
  loss: unknown,
  options: FetchOptions & { override: string },
): Promise<void> {
  const { onNote, override } = options
  const transfer = newTransfer()
  onNote?.(`${away.target} cannot hand the run over: ${withoutAdvice(loss)}`)
  const source = (await copyFromMirror(custody, away, transfer, options)) ? 'its mirror' : 'its last copy here'
  const { seq, at } = custody.records.at(-1) ?? away.handoff
  const place = await placeAtHome(custody, away, options)
  custody.append({ type: 'handoff', target: null, transfer, ...place, usd: await refundOf(away.handoff), override })

  onNote?.(
    `Run ${custody.id} goes on from ${source}, which ends at record ${seq} of ${at}. Steps and spend since then may ` +
      'happen again, and the run waits before the first once steps that it meets.',
  )
  if (away.handoff.mirror !== undefined) return
  onNote?.(`If ${away.target} comes back, stop the run there with "remote kill ${custody.id} --target ${away.target}".`)
}

/** Gives whether the mirror had more than this machine. The lease is taken first, so that the copy holds still. */
async function copyFromMirror(
  custody: LockedJournal,
  { handoff }: Away,
  transfer: string,
  options: FetchOptions,
): Promise<boolean> {
  if (handoff.mirror === undefined) return false
  const { mirrorOf, noteSchema } = await import('./mirror/mirroring.js')
  const store = mirrorOf(knownFrom(custody).header, mirrorAccess(handoff.mirror), options.signal)
  try {
    await store.take(transfer)
  } catch (error) {
    // A store that does not answer may yet have the newer copy, and one that is gone has none.
    if (codeOf(error) !== 'no_bucket') throw error
    options.onNote?.(`The mirror is gone too: ${messageOf(error)}`)
    return false
  }
  const copy = await store.read()
  const isThisStay = noteSchema.safeParse(copy?.note).data?.transfer === handoff.transfer
  const size = copy?.files.find(({ name }) => name === JOURNAL_FILE)?.size ?? 0
  if (!isThisStay || size < custody.bytes) return false
  const onProgress = (done: number, total: number): void => options.onTransfer?.('Fetching the mirror', done, total)
  await takeCopy(custody, (root) => store.download(root, onProgress), options)
  return true
}
