import fs from 'node:fs'
import {
  committedState,
  leftBehind,
  Repository,
  withAllChanges,
  withSnapshot,
  type CheckoutState,
} from '../../git/index.js'
import { chunksOf } from '../../journal.js'
import type { JournalRecord } from '../../run/index.js'
import { artifactsOf } from '../parcel/artifacts.js'
import type { Listed } from '../parcel/files.js'
import { Parcel, stateIn } from '../parcel/parcel.js'
import type { Logbook, Stay } from './stay.js'

const MOST_TRIES = 3

/** Packs a stay for the way home, whether or not its run is going. */
export class Outgoing {
  private constructor(
    private readonly stay: Stay,
    private readonly repository: Repository,
    readonly parcel: Parcel,
  ) {}

  /** `known` names the commits that home has. */
  static async of(stay: Stay, known: readonly string[]): Promise<Outgoing> {
    const repository = await Repository.containing(stay.workspace)
    const { workspace } = stay.read().settings
    return new Outgoing(
      stay,
      repository,
      new Parcel(
        { id: stay.id, folder: stay.folder, workspace, origin: stateIn(stay.folder).origin },
        repository,
        known,
      ),
    )
  }

  /**
   * Files that are taken while no step ends are those that a crash would have left, and so they match the journal. If
   * steps keep ending, the files may be a few steps ahead of it, unless the run takes snapshots.
   */
  async pack(isRunning: boolean): Promise<Listed[]> {
    for (let tries = 1; ; tries++) {
      const logbook = this.stay.read()
      const artifacts = artifactsOf(this.stay.id, logbook.settings)
      const files = this.parcel.addFiles(chunksOf(this.stay.journal, logbook.bytes), artifacts)
      const snapshot = isRunning ? latestSnapshot(logbook) : undefined
      const captured = snapshot === undefined ? await this.capture(logbook, artifacts) : undefined
      if (tries < MOST_TRIES && this.hasMovedOn(logbook)) continue
      return [...files, ...(await this.parcel.addCode(captured ?? (await this.asOf(snapshot ?? 'HEAD'))))]
    }
  }

  /** What stays on the box, in lines for a person. */
  async leftBehind(): Promise<string[]> {
    const { settings } = this.stay.read()
    const carried = this.repository.fromTop(settings.workspace, artifactsOf(this.stay.id, settings))
    const lines = await leftBehind(this.repository, (name) => carried.has(name))
    return lines.length > 0
      ? [
          ...lines,
          `They are still in ${this.stay.workspace} on the box. The envelope's "artifacts" names files to fetch.`,
        ]
      : []
  }

  private async capture({ settings }: Logbook, artifacts: readonly string[]): Promise<CheckoutState> {
    const excluded = this.repository.fromTop(settings.workspace, artifacts)
    return withAllChanges(this.repository, await this.committed(), excluded)
  }

  private async asOf(snapshot: string): Promise<CheckoutState> {
    return withSnapshot(this.repository, await this.committed(), snapshot)
  }

  /** The repository was made for this run, so every branch in it is the run's. */
  private async committed(): Promise<CheckoutState> {
    const branches = await this.repository.refsIn('refs/heads')
    return { ...(await committedState(this.repository, [this.stay.id])), branches }
  }

  private hasMovedOn({ bytes, records }: Logbook): boolean {
    const isResult = ({ type }: JournalRecord): boolean => type === 'step'
    const hasGrown = fs.statSync(this.stay.journal).size > bytes
    return hasGrown && this.stay.read().records.slice(records.length).some(isResult)
  }
}

function latestSnapshot({ records, handoff }: Logbook): string | undefined {
  const { snapshot } = records.slice(handoff.seq).findLast((record) => record.snapshot !== undefined) ?? {}
  return typeof snapshot === 'string' ? snapshot : undefined
}
