// Moves a run to a host. Until the last line of `deliver`, this machine still owns the run, and the host has only a
// copy that it will not run. That line is one atomic write, so wherever a handoff dies, the run has one owner.
import { randomBytes } from 'node:crypto'
import path from 'node:path'
import { commitsOf, localSettingsOf } from '../../git/index.js'
import { mapScriptPath } from '../../providers/index.js'
import { handoffsOf, stamp, type HandoffEntry } from '../../run/index.js'
import type { Charge } from '../backends/index.js'
import { RemoteRunDir, type HostFacts } from '../host/index.js'
import { mirrorAccess, openMirror, type MirrorStore } from '../mirror/index.js'
import { transferCounter, type RemoteOptions } from '../options.js'
import { bytesOf, FLOW_BUNDLE, listFolder, Payload, sizeOf, unpack } from '../payload/index.js'
import type { Host } from '../rpc/index.js'
import type { HandoffPlan } from './handoff-plan.js'
import { variablesOf } from './launch.js'
import { assertRoom, preflight } from './preflight.js'

/** How a host is to run a run. The first three default to their values at its last handoff. */
export interface HostingOptions {
  /** A shell command that makes the workspace ready, such as `npm ci`. */
  setup?: string
  /** Variables of this process that the run needs, besides its model's key. */
  env?: string[]
  /** `s3://BUCKET/PREFIX`, to which the run is copied as it goes, or `none`. */
  mirror?: string
  /** Refuses a host that has no GPU. */
  needGpu?: boolean
}

export function withEarlierHosting<Given extends HostingOptions>({ records }: HandoffPlan, given: Given): Given {
  const earlier = handoffsOf(records).findLast(({ target }) => target !== null)
  const { setup = earlier?.setup, env = earlier?.env, mirror = earlier?.mirror } = given
  return { ...given, setup, env, mirror: mirror === 'none' ? undefined : mirror }
}

/** Opens a run's mirror, if it has one, and checks that the store answers. */
export async function checkMirror(
  { header }: HandoffPlan,
  { mirror, signal }: HostingOptions & RemoteOptions,
): Promise<MirrorStore | undefined> {
  if (mirror === undefined) return undefined
  const store = await openMirror(header, mirrorAccess(mirror), signal)
  await store.read()
  return store
}

export function newTransferId(): string {
  return randomBytes(6).toString('hex')
}

export async function deliver(
  host: Host,
  plan: HandoffPlan,
  /** `found` is the result of a preflight, if one has been made for several runs. */
  hosting: HostingOptions & Charge & RemoteOptions & { found?: HostFacts },
  mirror?: MirrorStore,
): Promise<void> {
  const { id, folder, settings, journal, workspace, flow } = plan
  const { tips, freeBytes } = hosting.found ?? (await preflight(host, plan, hosting))
  const transfer = newTransferId()
  const runDir = RemoteRunDir.at(host.root, id, transfer)
  const handoff = handoffTo(runDir, plan, { ...hosting, target: host.target.name, transfer })
  const added = [...plan.records.slice(journal.records.length), ...stamp([handoff], plan.records.length)]

  const payload = new Payload({ id, folder, workspace: settings.workspace }, workspace.repository, tips)
  try {
    payload.addFiles(journal.contentWith(added), plan.artifacts)
    // A fetch is bundled against these commits, so they must survive a rebase here.
    await workspace.repository.pin(id, commitsOf(workspace.code))
    await payload.addCode(workspace.code)
    await flow?.repository.bundle(path.join(payload.root, FLOW_BUNDLE), id, commitsOf(flow.code), new Set(tips))
    const files = listFolder(payload.root)
    await assertRoom(host, plan, sizeOf(files), freeBytes)

    const request = {
      ...runDir.address,
      root: host.root,
      files,
      project: workspace.project,
      flow: flow && { project: flow.project, code: flow.code },
      habits: await localSettingsOf(workspace.repository),
      env: variablesOf(hosting.env),
    }
    if (hosting.setup !== undefined) hosting.onNote?.(`Setting up on ${host.target.name}: ${hosting.setup}`)
    await host.call(
      'deliver',
      request,
      transferCounter('Sending the run', sizeOf(files), hosting)(bytesOf(payload.root, files)),
    )
    await mirror?.take(transfer).catch(async (error: unknown) => {
      await host.call('discard', runDir.address).catch(() => undefined)
      throw error
    })
    // Until the first fetch, this is the run's last known copy.
    unpack(payload.root, folder)
  } finally {
    payload.discard()
  }
  journal.append(...added)
}

function handoffTo(
  runDir: RemoteRunDir,
  { settings, workspace, placeOf }: HandoffPlan,
  { target, transfer, setup, env, mirror, rental, usd }: HostingOptions & Charge & { target: string; transfer: string },
): HandoffEntry {
  const onHost = (file: string): string => path.join(runDir.home, placeOf(file) ?? '')
  const { envelope_file, model } = settings
  return {
    type: 'handoff',
    target,
    transfer,
    flow: onHost(settings.flow),
    workspace: onHost(settings.workspace),
    dir: runDir.dir,
    model: model && mapScriptPath(model, onHost),
    envelope_file: envelope_file !== null && placeOf(envelope_file) ? onHost(envelope_file) : null,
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
