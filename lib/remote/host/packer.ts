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
import { artifactsOf, Payload, stateIn, type FileEntry } from '../payload/index.js'
import type { RemoteJournal, RemoteRunDir } from './run-dir.js'

const MAX_ATTEMPTS = 3

/** Packs a run on its host for a fetch or a mirror, whether or not it is running. */
export class Packer {
  private constructor(
    private readonly runDir: RemoteRunDir,
    private readonly repository: Repository,
    readonly payload: Payload,
  ) {}

  /** `known` lists the commits that the receiver already has. */
  static async of(runDir: RemoteRunDir, known: readonly string[]): Promise<Packer> {
    const repository = await Repository.containing(runDir.workspace)
    const { workspace } = runDir.read().settings
    return new Packer(
      runDir,
      repository,
      new Payload(
        { id: runDir.id, folder: runDir.folder, workspace, origin: stateIn(runDir.folder).origin },
        repository,
        known,
      ),
    )
  }

  /**
   * Files that are captured while no step ends are what a crash would have left, so they match the journal. If steps
   * keep ending, the files may be a few steps ahead of it, unless the run takes snapshots.
   */
  async pack(isRunning: boolean): Promise<FileEntry[]> {
    for (let attempts = 1; ; attempts++) {
      const journal = this.runDir.read()
      const artifacts = artifactsOf(this.runDir.id, journal.settings)
      const files = this.payload.addFiles(chunksOf(this.runDir.journal, journal.bytes), artifacts)
      const snapshot = isRunning ? latestSnapshot(journal) : undefined
      const captured = snapshot === undefined ? await this.capture(journal, artifacts) : undefined
      if (attempts < MAX_ATTEMPTS && this.hasNewResults(journal)) continue
      return [...files, ...(await this.payload.addCode(captured ?? (await this.asOf(snapshot ?? 'HEAD'))))]
    }
  }

  /** Describes, for a person, the files that the payload leaves on the host. */
  async leftBehind(): Promise<string[]> {
    const { settings } = this.runDir.read()
    const carried = this.repository.fromTop(settings.workspace, artifactsOf(this.runDir.id, settings))
    const lines = await leftBehind(this.repository, (name) => carried.has(name))
    return lines.length > 0
      ? [
          ...lines,
          `They are still in ${this.runDir.workspace} on the host. The envelope's "artifacts" names files to fetch.`,
        ]
      : []
  }

  private async capture({ settings }: RemoteJournal, artifacts: readonly string[]): Promise<CheckoutState> {
    const excluded = this.repository.fromTop(settings.workspace, artifacts)
    return withAllChanges(this.repository, await this.committed(), excluded)
  }

  private async asOf(snapshot: string): Promise<CheckoutState> {
    return withSnapshot(this.repository, await this.committed(), snapshot)
  }

  /** The repository was made for this run, so every branch in it is the run's. */
  private async committed(): Promise<CheckoutState> {
    const branches = await this.repository.refsIn('refs/heads')
    return { ...(await committedState(this.repository, [this.runDir.id])), branches }
  }

  private hasNewResults({ bytes, records }: RemoteJournal): boolean {
    const isResult = ({ type }: JournalRecord): boolean => type === 'step'
    const hasGrown = fs.statSync(this.runDir.journal).size > bytes
    return hasGrown && this.runDir.read().records.slice(records.length).some(isResult)
  }
}

function latestSnapshot({ records, handoff }: RemoteJournal): string | undefined {
  const { snapshot } = records.slice(handoff.seq).findLast((record) => record.snapshot !== undefined) ?? {}
  return typeof snapshot === 'string' ? snapshot : undefined
}
