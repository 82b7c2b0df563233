// Moves a run to a box. Until the last line of `deliver`, the run is still this machine's and the box has only a copy
// that it will not run. That line is one atomic write, so wherever a handoff dies, the run has one owner.
import { randomBytes } from 'node:crypto'
import path from 'node:path'
import { commitsOf, localSettingsOf } from '../git/index.js'
import { mapScriptPath } from '../providers/index.js'
import { handoffsOf, stamp, type HandoffEntry } from '../run/index.js'
import type { Box } from './box/client.js'
import type { Replies } from './box/protocol.js'
import { Stay } from './box/stay.js'
import { meter } from './box/wire.js'
import type { Departure } from './departure.js'
import type { Booking } from './lambda/charges.js'
import { variablesOf } from './launch.js'
import { mirrorAccess } from './mirror/location.js'
import type { MirrorStore } from './mirror/store.js'
import type { RemoteOptions } from './options.js'
import { bytesOf, listFolder, sizeOf } from './parcel/files.js'
import { FLOW_BUNDLE, Parcel, unpack } from './parcel/parcel.js'
import { assertRoom, preflight } from './preflight.js'

/** How a run is to be kept on a box. The first three default to what they were at its last handoff. */
export interface Terms {
  /** A shell command that makes the workspace ready, such as `npm ci`. */
  setup?: string
  /** Variables of this process that the run needs, besides its model's key. */
  env?: string[]
  /** `s3://BUCKET/PREFIX`, to which the run is copied as it goes, or `none`. */
  mirror?: string
  /** Refuses a box that has no GPU. */
  needGpu?: boolean
}

export function withEarlierTerms<Given extends Terms>({ records }: Departure, given: Given): Given {
  const earlier = handoffsOf(records).findLast(({ target }) => target !== null)
  const { setup = earlier?.setup, env = earlier?.env, mirror = earlier?.mirror } = given
  return { ...given, setup, env, mirror: mirror === 'none' ? undefined : mirror }
}

/** The store of a run's mirror, once it has answered. */
export async function reachMirror(
  { header }: Departure,
  { mirror, signal }: Terms & RemoteOptions,
): Promise<MirrorStore | undefined> {
  if (mirror === undefined) return undefined
  const { mirrorOf } = await import('./mirror/mirroring.js')
  const store = mirrorOf(header, mirrorAccess(mirror), signal)
  await store.read()
  return store
}

export function newTransfer(): string {
  return randomBytes(6).toString('hex')
}

export async function deliver(
  box: Box,
  departure: Departure,
  /** `found` is what a preflight has said, if one has been made for several runs. */
  terms: Terms & Booking & RemoteOptions & { found?: Replies['preflight'] },
  mirror?: MirrorStore,
): Promise<void> {
  const { id, folder, settings, custody, workspace, flow } = departure
  const { tips, freeBytes } = terms.found ?? (await preflight(box, departure, terms))
  const transfer = newTransfer()
  const stay = Stay.at(box.root, id, transfer)
  const handoff = handoffTo(stay, departure, { ...terms, target: box.target.name, transfer })
  const added = [...departure.records.slice(custody.records.length), ...stamp([handoff], departure.records.length)]

  const parcel = new Parcel({ id, folder, workspace: settings.workspace }, workspace.repository, tips)
  try {
    parcel.addFiles(custody.contentWith(added), departure.artifacts)
    // What comes home is bundled against these, so they must outlast a rebase here.
    await workspace.repository.pin(id, commitsOf(workspace.code))
    await parcel.addCode(workspace.code)
    await flow?.repository.bundle(path.join(parcel.root, FLOW_BUNDLE), id, commitsOf(flow.code), new Set(tips))
    const files = listFolder(parcel.root)
    await assertRoom(box, departure, sizeOf(files), freeBytes)

    const request = {
      ...stay.address,
      root: box.root,
      files,
      project: workspace.project,
      flow: flow && { project: flow.project, code: flow.code },
      habits: await localSettingsOf(workspace.repository),
      env: variablesOf(terms.env),
    }
    if (terms.setup !== undefined) terms.onNote?.(`Setting up on ${box.target.name}: ${terms.setup}`)
    await box.call('deliver', request, meter('Sending the run', sizeOf(files), terms)(bytesOf(parcel.root, files)))
    await mirror?.take(transfer).catch(async (error: unknown) => {
      await box.call('discard', stay.address).catch(() => undefined)
      throw error
    })
    // Until the first fetch, this is the run's last known copy.
    unpack(parcel.root, folder)
  } finally {
    parcel.discard()
  }
  custody.append(...added)
}

function handoffTo(
  stay: Stay,
  { settings, workspace, placeOf }: Departure,
  { target, transfer, setup, env, mirror, rental, usd }: Terms & Booking & { target: string; transfer: string },
): HandoffEntry {
  const onBox = (file: string): string => path.join(stay.home, placeOf(file) ?? '')
  const { envelope_file, model } = settings
  return {
    type: 'handoff',
    target,
    transfer,
    flow: onBox(settings.flow),
    workspace: onBox(settings.workspace),
    dir: stay.dir,
    model: model && mapScriptPath(model, onBox),
    envelope_file: envelope_file !== null && placeOf(envelope_file) ? onBox(envelope_file) : null,
    // A mirror needs the files as they were at each record.
    snapshots: mirror !== undefined || settings.snapshots,
    commit: workspace.code.head,
    setup,
    env,
    mirror,
    rental,
    usd,
  }
}
