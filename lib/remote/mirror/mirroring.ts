import fs from 'node:fs'
import { z } from 'zod'
import { codeOf, messageOf, Refusal } from '../../errors.js'
import { commitsOf } from '../../git/index.js'
import type { RunEntry, WarnEntry } from '../../run/index.js'
import { delay } from '../../timers.js'
import { Outgoing } from '../box/outgoing.js'
import type { Stay } from '../box/stay.js'
import { stateIn } from '../parcel/parcel.js'
import type { MirrorAccess } from './location.js'
import { MirrorStore } from './store.js'

/** The least time between uploads, the most while the journal stands still, and the most after failures. */
const SECONDS = { busy: 2, idle: 30, failing: 120 }
const LAST_TRIES = 3

type Warning = Omit<WarnEntry, 'type'>

/** What a manifest says of its files: which owner's they are. The lease may since have passed to another. */
export const noteSchema = z.object({ transfer: z.string() })

/** The nonce keeps apart runs that share an id. */
export function mirrorOf({ id, nonce }: RunEntry, access: MirrorAccess, signal?: AbortSignal): MirrorStore {
  return new MirrorStore(access, `${id}-${nonce}`, signal)
}

/** Keeps a copy of a stay in its mirror, for as long as the stay holds the lease. */
export class Mirroring {
  /** Uploads that have failed in this run, and of those, the latest in a row. */
  private failures: number
  private streak = 0

  private constructor(
    private readonly stay: Stay,
    private readonly store: MirrorStore,
    private readonly outgoing: Outgoing,
    private readonly transfer: string,
  ) {
    this.failures = stay.read().records.filter(({ code }) => code === 'mirror_failed').length
  }

  /** Refuses a stay whose run has been taken over. A store that does not answer is no reason to hold the run up. */
  static async open(stay: Stay, access: MirrorAccess): Promise<Mirroring> {
    const { header, handoff } = stay.read()
    const store = mirrorOf(header, access)
    await store.check(handoff.transfer).catch((error: unknown) => {
      if (codeOf(error) === 'lease_lost') throw new Refusal('lease_lost', messageOf(error))
    })
    // A mirror is read at home, which has pinned all the commits that it sent.
    const outgoing = await Outgoing.of(stay, commitsOf(stateIn(stay.folder).code))
    return new Mirroring(stay, store, outgoing, handoff.transfer)
  }

  /** Uploads as the run goes, until the signal. It ends sooner only if the lease is lost, and then says so. */
  async keepUp(signal: AbortSignal, warn: (warning: Warning) => void): Promise<string | undefined> {
    for (let last = { size: 0, at: 0, took: 0 }; ;) {
      const backoff = Math.min(SECONDS.busy * 2 ** this.streak, SECONDS.failing)
      // Packing takes from the run's own CPU, and must not take most of it.
      await delay(Math.max(backoff, Math.min(last.took, SECONDS.idle)), signal).catch(() => undefined)
      if (signal.aborted) return undefined
      const size = fs.statSync(this.stay.journal, { throwIfNoEntry: false })?.size ?? 0
      const at = performance.now() / 1000
      if (size === last.size && at - last.at < SECONDS.idle && this.streak === 0) continue

      const failure = await this.upload(true)
      if (codeOf(failure) === 'lease_lost') return "another machine has taken the run, and holds its mirror's lease"
      // A checkpoint that was caught being written is no fault of the mirror's, unless it always is.
      const isWorthTelling = failure && (codeOf(failure) !== 'file_changed' || this.streak > 2)
      if (isWorthTelling) warn(this.warning(failure, 'It will be tried again'))
      last = { size, at, took: performance.now() / 1000 - at }
    }
  }

  /** Uploads the run as it has ended. Gives a warning if the mirror is left behind. */
  async finish(): Promise<Warning | undefined> {
    try {
      for (let tries = 1; ; tries++) {
        const failure = await this.upload(false)
        if (!failure || codeOf(failure) === 'lease_lost') return undefined
        if (tries === LAST_TRIES) return this.warning(failure, 'The mirror lacks the end of the run, so fetch it')
      }
    } finally {
      this.outgoing.parcel.discard()
    }
  }

  /** Gives what went wrong, if anything did. */
  private async upload(isRunning: boolean): Promise<unknown> {
    const { store, outgoing, transfer } = this
    try {
      await store.publish(transfer, outgoing.parcel.root, await outgoing.pack(isRunning), { transfer })
      this.streak = 0
      return undefined
    } catch (error) {
      this.streak++
      return error
    }
  }

  private warning(failure: unknown, next: string): Warning {
    const message = `An upload to the mirror failed (${++this.failures} so far). ${next}: ${messageOf(failure)}`
    return { code: 'mirror_failed', message }
  }
}
