// The host's side of each call. A process serves one call, and keeps nothing for the next.
import { setTimeout as sleep } from 'node:timers/promises'
import { messageOf, Refusal } from '../../errors.js'
import { wholeLinesOf } from '../../journal.js'
import { assertOwnedHere, holderOf, Lock, LockedJournal, readLazily } from '../../run/index.js'
import { launcherOf, schedulerOf } from '../backends/index.js'
import {
  discard,
  endProcesses,
  inspectHost,
  Packer,
  receiveDelivery,
  RemoteRunDir,
  remoteStateOf,
  settledStateOf,
  type RemoteState,
} from '../host/index.js'
import { bytesOf, missingFrom } from '../payload/index.js'
import type { Replies, Requests, Verb } from './protocol.js'
import { submitArray, survey } from './sweep-handlers.js'

const POLL_MS = 200

/** One call, as the host sees it. */
export interface Exchange<Reply> {
  /** Reads the next bytes that follow the request. */
  bytes: (size: number) => AsyncIterable<Buffer>
  note: (message: string) => void
  reply: (reply: Reply, bytes?: AsyncIterable<Buffer> | Buffer[]) => Promise<void>
  /** Returns a signal that aborts when the caller disconnects. Call it only once the whole request has been read. */
  hangUp: () => AbortSignal
}

export const HANDLERS: {
  [Each in Verb]: (request: Requests[Each], exchange: Exchange<Replies[Each]>) => Promise<void>
} = {
  async preflight(request, { reply }) {
    await schedulerOf(request)?.assertAcceptsJobs()
    await reply(await inspectHost(request))
  },

  async deliver(request, exchange) {
    await receiveDelivery(request, exchange)
    await exchange.reply({})
  },

  async discard(address, { reply }) {
    discard(new RemoteRunDir(address))
    await reply({})
  },

  async start(request, { reply }) {
    const { seconds, revisions, mirror, env, onlyFirst } = request
    const runDir = RemoteRunDir.claim(request)
    assertOwnedHere(await readLazily(runDir.folder), runDir.folder)
    const before = await settledStateOf(runDir, launcherOf(runDir))
    if (before.status === 'completed' || (onlyFirst && before.status !== 'not_started')) return reply(before)
    if (before.status === 'running') {
      throw new Refusal(
        'locked',
        `run ${runDir.id} is running. Let it end, or stop it with "remote kill ${runDir.id}".`,
      )
    }
    const launcher = launcherOf(runDir, request)
    const deadline = new Date(Date.now() + seconds * 1000).toISOString()
    await launcher.start(runDir, { deadline, revisions, mirror }, env)
    await reply({ ...(await remoteStateOf(runDir, launcher)), deadline })
  },

  submit: async (request, { reply }) => reply(await submitArray(request)),

  async survey({ stays: runDirs }, { reply, hangUp }) {
    for await (const update of survey(runDirs, hangUp())) await reply(update)
  },

  status: async (address, { reply }) => reply(await currentState(RemoteRunDir.claim(address))),

  async records({ offset, follows, ...address }, { reply, hangUp }) {
    const runDir = RemoteRunDir.claim(address)
    for (const signal = hangUp(); ; await sleep(POLL_MS, undefined, { signal })) {
      const isLast = !follows || !(holderOf(runDir.folder) || (await launcherOf(runDir).isActive(runDir)))
      for (const lines of wholeLinesOf(runDir.journal, offset)) {
        await reply({ size: lines.length }, [lines])
        offset += lines.length
      }
      if (isLast) return
    }
  },

  async pack({ atHand: present, known, ...address }, { reply, note }) {
    const runDir = RemoteRunDir.claim(address)
    const state = await settledStateOf(runDir, launcherOf(runDir))
    const isRunning = state.status === 'running'
    if (!isRunning) {
      await endProcesses(runDir.folder, runDir.mark)
      // Taking the lock recovers any records that a crash left in the journal's twin files.
      await LockedJournal.hold(runDir.folder, () => undefined)
    }
    const packer = await Packer.of(runDir, known)
    try {
      const files = await packer.pack(isRunning)
      if (!isRunning) for (const line of await packer.leftBehind()) note(line)
      await reply({ files, standing: state }, bytesOf(packer.payload.root, missingFrom(files, present)))
    } finally {
      packer.payload.discard()
    }
  },

  async release({ records, transfer, ...address }, { reply }) {
    const runDir = RemoteRunDir.claim(address)
    const restarted = new Refusal(
      'run_moved_on',
      `run ${runDir.id} was started again while it was fetched. Fetch again.`,
    )
    if (await launcherOf(runDir).isActive(runDir)) throw restarted
    const noWatchdog = await Lock.acquire(runDir.watchFolder)
    await LockedJournal.hold(runDir.folder, (journal) => {
      const { handoff, records: own, isReleased } = runDir.read()
      if (own.length !== records) throw restarted
      const { flow, workspace, dir, model, envelope_file } = handoff
      if (!isReleased)
        journal.append({ type: 'handoff', target: null, transfer, flow, workspace, dir, model, envelope_file })
    }).finally(() => noWatchdog.release())
    await reply({})
  },

  async kill({ reason, ...address }, { reply }) {
    const runDir = RemoteRunDir.claim(address)
    await launcherOf(runDir).stop(runDir, reason)
    await reply(await currentState(runDir))
  },

  async list({ root, claimed }, { reply, note }) {
    const listed: Replies['list'] = []
    for (const runDir of RemoteRunDir.all(root)) {
      try {
        const isOwned = claimed.includes(runDir.home)
          ? RemoteRunDir.claim(runDir)
          : runDir.hasArrived && !runDir.read().isReleased
        if (isOwned) listed.push({ ...runDir.address, standing: await currentState(runDir) })
      } catch (error) {
        // A damaged run must not hide the others.
        note(messageOf(error))
      }
    }
    await reply(listed)
  },
}

function currentState(runDir: RemoteRunDir): Promise<RemoteState> {
  return remoteStateOf(runDir, launcherOf(runDir))
}
