// The box's side of each call. A process serves one, and holds nothing from one to the next.
import { execFile } from 'node:child_process'
import { once } from 'node:events'
import fs from 'node:fs'
import type { Readable, Writable } from 'node:stream'
import { setTimeout as sleep } from 'node:timers/promises'
import { promisify } from 'node:util'
import { codeOf, messageOf, Refusal } from '../../errors.js'
import { wholeLinesOf } from '../../journal.js'
import { holderOf, Lock, LockedJournal } from '../../run/index.js'
import { examine } from '../../setup/index.js'
import { bytesOf, lacking } from '../parcel/files.js'
import { submitArray, survey } from '../slurm/array.js'
import { assertAcceptable } from '../slurm/submit.js'
import { tipsOf } from './cache.js'
import { endProcesses } from './halt.js'
import { launcherOf } from './launcher.js'
import { Outgoing } from './outgoing.js'
import { VERBS, type Replies, type Requests, type Verb } from './protocol.js'
import { standingOf } from './standing.js'
import { settledStanding, start } from './starting.js'
import { Stay } from './stay.js'
import { discard, takeDelivery } from './unpacking.js'
import { lineOf, Reader } from './wire.js'

const POLL_MS = 200

/** One call, as the box sees it. */
export interface Exchange<Reply> {
  reader: Reader
  note: (message: string) => void
  reply: (reply: Reply, bytes?: AsyncIterable<Buffer> | Buffer[]) => Promise<void>
  /** For when all of the request has been read: a signal that the caller has gone. */
  hangUp: () => AbortSignal
}

const HANDLERS: { [Each in Verb]: (request: Requests[Each], exchange: Exchange<Replies[Each]>) => Promise<void> } = {
  async preflight({ root, projects, needsGpu, slurm }, { reply }) {
    if (slurm) await assertAcceptable(slurm)
    const { git, sandbox } = await examine()
    const { bavail, bsize } = fs.statfsSync(root)
    const tips = git.ok ? await Promise.all(projects.map((project) => tipsOf(root, project))) : []
    await reply({
      git,
      sandbox,
      gpu: needsGpu ? await findGpu() : undefined,
      freeBytes: bavail * bsize,
      tips: tips.flat(),
    })
  },

  async deliver(request, exchange) {
    await takeDelivery(request, exchange)
    await exchange.reply({})
  },

  async discard(address, { reply }) {
    discard(new Stay(address))
    await reply({})
  },

  start: async (request, { reply }) => reply(await start(Stay.claimed(request), request)),

  submit: async (request, { reply }) => reply(await submitArray(request)),

  async survey({ stays }, { reply, hangUp }) {
    for await (const news of survey(stays, hangUp())) await reply(news)
  },

  status: async (address, { reply }) => reply(await standingOf(Stay.claimed(address))),

  async records({ offset, follows, ...address }, { reply, hangUp }) {
    const stay = Stay.claimed(address)
    for (const signal = hangUp(); ; await sleep(POLL_MS, undefined, { signal })) {
      const isLast = !follows || !(holderOf(stay.folder) || (await launcherOf(stay).isActive(stay)))
      for (const lines of wholeLinesOf(stay.journal, offset)) {
        await reply({ size: lines.length }, [lines])
        offset += lines.length
      }
      if (isLast) return
    }
  },

  async pack({ atHand, known, ...address }, { reply, note }) {
    const stay = Stay.claimed(address)
    const standing = await settledStanding(stay)
    const isRunning = standing.status === 'running'
    if (!isRunning) {
      await endProcesses(stay.folder, stay.mark)
      // This brings in any records that a crash left in the journal's twins.
      await LockedJournal.hold(stay.folder, () => undefined)
    }
    const outgoing = await Outgoing.of(stay, known)
    try {
      const files = await outgoing.pack(isRunning)
      if (!isRunning) for (const line of await outgoing.leftBehind()) note(line)
      await reply({ files, standing }, bytesOf(outgoing.parcel.root, lacking(files, atHand)))
    } finally {
      outgoing.parcel.discard()
    }
  },

  async release({ records, transfer, ...address }, { reply }) {
    const stay = Stay.claimed(address)
    const restarted = new Refusal('run_moved_on', `run ${stay.id} was started again while it was fetched. Fetch again.`)
    if (await launcherOf(stay).isActive(stay)) throw restarted
    const noWatchdog = await Lock.acquire(stay.watchFolder)
    await LockedJournal.hold(stay.folder, (custody) => {
      const { handoff, records: own, isReleased } = stay.read()
      if (own.length !== records) throw restarted
      const { flow, workspace, dir, model, envelope_file } = handoff
      if (!isReleased)
        custody.append({ type: 'handoff', target: null, transfer, flow, workspace, dir, model, envelope_file })
    }).finally(() => noWatchdog.release())
    await reply({})
  },

  async kill({ reason, ...address }, { reply }) {
    const stay = Stay.claimed(address)
    await launcherOf(stay).stop(stay, reason)
    await reply(await standingOf(stay))
  },

  async list({ root, claimed }, { reply, note }) {
    const listed: Replies['list'] = []
    for (const stay of Stay.all(root)) {
      try {
        const isOwned = claimed.includes(stay.home) ? Stay.claimed(stay) : stay.hasArrived && !stay.read().isReleased
        if (isOwned) listed.push({ ...stay.address, standing: await standingOf(stay) })
      } catch (error) {
        // A damaged run must not hide the others.
        note(messageOf(error))
      }
    }
    await reply(listed)
  },
}

/** Reads one request and answers it. Whatever goes wrong is part of the answer. */
export async function serve<Each extends Verb>(verb: Each, input: Readable, output: Writable): Promise<void> {
  const reader = new Reader(input)
  const write = async (chunk: string | Buffer): Promise<void> => {
    if (!output.write(chunk)) await once(output, 'drain')
  }
  let isMidBytes = false
  const exchange: Exchange<Replies[Each]> = {
    reader,
    note: (note) => void output.write(lineOf({ note })),
    async reply(reply, bytes = []) {
      await write(lineOf({ reply }))
      isMidBytes = true
      for await (const chunk of bytes) await write(chunk)
      isMidBytes = false
    },
    hangUp() {
      const controller = new AbortController()
      const abort = (): void => controller.abort()
      reader.line().then(abort, abort)
      return controller.signal
    },
  }
  try {
    const request = VERBS[verb].request.parse(JSON.parse((await reader.line()) ?? ''))
    await HANDLERS[verb](request, exchange)
  } catch (error) {
    // The caller would take a line for more of the bytes.
    if (isMidBytes) throw error
    const code = codeOf(error) ?? 'box_failed'
    output.write(lineOf({ error: { code, message: messageOf(error), isRefusal: error instanceof Refusal } }))
  }
}

async function findGpu(): Promise<{ ok: boolean; detail: string }> {
  try {
    const { stdout } = await promisify(execFile)('nvidia-smi', ['-L'], { timeout: 60_000 })
    const cards = stdout.match(/^GPU \d+: .*?(?= \(UUID|$)/gm) ?? []
    return { ok: cards.length > 0, detail: cards.join(', ') || 'nvidia-smi lists none' }
  } catch (error) {
    return { ok: false, detail: codeOf(error) === 'ENOENT' ? 'nvidia-smi is not installed' : messageOf(error).trim() }
  }
}
