import fs from 'node:fs'
import { codeOf, messageOf, Refusal } from '../../errors.js'
import { commitsOf } from '../../git/index.js'
import type { WarnEntry } from '../../run/index.js'
import { delay } from '../../timers.js'
import { openMirror, type MirrorAccess, type MirrorStore } from '../mirror/index.js'
import { stateIn } from '../payload/index.js'
import { Packer } from './packer.js'
import type { RemoteRunDir } from './run-dir.js'

/** The least time between uploads, the most while the journal is unchanged, and the most after failures. */
const SECONDS = { busy: 2, idle: 30, failing: 120 }
const FINAL_ATTEMPTS = 3

type Warning = Omit<WarnEntry, 'type'>

/** Keeps a run's mirror up to date, for as long as this host holds the lease. */
export class MirrorSync {
  /** Uploads that have failed in this run, and of those, the latest in a row. */
  private failures: number
  private streak = 0

  private constructor(
    private readonly runDir: RemoteRunDir,
    private readonly store: MirrorStore,
    private readonly packer: Packer,
    private readonly transfer: string,
  ) {
    this.failures = runDir.read().records.filter(({ code }) => code === 'mirror_failed').length
  }

  /** Refuses a run that another machine has taken over. An unreachable store is no reason to delay the run. */
  static async open(runDir: RemoteRunDir, access: MirrorAccess): Promise<MirrorSync> {
    const { header, handoff } = runDir.read()
    const store = await openMirror(header, access)
    await store.check(handoff.transfer).catch((error: unknown) => {
      if (codeOf(error) === 'lease_lost') throw new Refusal('lease_lost', messageOf(error))
    })
    // A mirror is read by the machine that handed the run off, which has pinned all the commits that it sent.
    const packer = await Packer.of(runDir, commitsOf(stateIn(runDir.folder).code))
    return new MirrorSync(runDir, store, packer, handoff.transfer)
  }

  /**
   * Uploads until the signal aborts. It ends sooner only if the lease is lost, and then returns the reason to stop the
   * run.
   */
  async syncUntil(signal: AbortSignal, warn: (warning: Warning) => void): Promise<string | undefined> {
    for (let last = { size: 0, at: 0, took: 0 }; ;) {
      const backoff = Math.min(SECONDS.busy * 2 ** this.streak, SECONDS.failing)
      // Packing competes with the run for CPU, and must not take most of it.
      await delay(Math.max(backoff, Math.min(last.took, SECONDS.idle)), signal).catch(() => undefined)
      if (signal.aborted) return undefined
      const size = fs.statSync(this.runDir.journal, { throwIfNoEntry: false })?.size ?? 0
      const at = performance.now() / 1000
      if (size === last.size && at - last.at < SECONDS.idle && this.streak === 0) continue

      const failure = await this.upload(true)
      if (codeOf(failure) === 'lease_lost') return "another machine has taken the run, and holds its mirror's lease"
      // A file that changed while it was read, such as a checkpoint, is worth a warning only if that keeps happening.
      const isWorthTelling = failure && (codeOf(failure) !== 'file_changed' || this.streak > 2)
      if (isWorthTelling) warn(this.warning(failure, 'It will be tried again'))
      last = { size, at, took: performance.now() / 1000 - at }
    }
  }

  /** Uploads the run's final state. Returns a warning if the mirror stays out of date. */
  async finish(): Promise<Warning | undefined> {
    try {
      for (let attempts = 1; ; attempts++) {
        const failure = await this.upload(false)
        if (!failure || codeOf(failure) === 'lease_lost') return undefined
        if (attempts === FINAL_ATTEMPTS)
          return this.warning(failure, 'The mirror lacks the end of the run, so fetch it')
      }
    } finally {
      this.packer.payload.discard()
    }
  }

  /** Returns what went wrong, if anything did. */
  private async upload(isRunning: boolean): Promise<unknown> {
    const { store, packer, transfer } = this
    try {
      await store.publish(transfer, packer.payload.root, await packer.pack(isRunning), { transfer })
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
