import fs from 'node:fs'
import path from 'node:path'
import { z } from 'zod'
import { writeAtomically } from '../../atomic-write.js'
import { codeOf, messageOf, Refusal } from '../../errors.js'
import { sha256 } from '../../formats/digest.js'
import { damaged, JournalReader, syncFolder } from '../../journal.js'
import {
  handoffsOf,
  hasJournal,
  holderOf,
  journalOf,
  recordsOfSync,
  runFolder,
  settingsHistory,
  type Handoff,
  type Holder,
  type JournalRecord,
  type Recorded,
  type RunEntry,
  type Settings,
} from '../../run/index.js'

/** The folder in a host's root that holds the run directories. */
const RUN_DIRS = 'runs'

/** Identifies a run directory: the run's id, and the directory's path on the host. */
export const addressSchema = z.object({ id: z.string(), home: z.string() })

export type Address = z.infer<typeof addressSchema>

const refusalSchema = z.object({ code: z.string(), message: z.string() })

const watchSchema = z.object({
  v: z.literal(1),
  deadline: z.string(),
  /** How many records the journal had when this watchdog was started. */
  after: z.int(),
})

type Note = 'watch.json' | 'job.json' | 'stop' | 'refusal'

type Watch = z.infer<typeof watchSchema>

/** A run's journal on a host, without the record that released the run, if there is one. */
export interface RemoteJournal {
  /** How many bytes of the file the records take. */
  bytes: number
  records: JournalRecord[]
  header: Recorded<RunEntry>
  /** The record that handed it to this host. */
  handoff: Handoff
  settings: Settings
  isReleased: boolean
}

/** The directory that one handoff of a run has on a host. Another handoff of the same run gets another. */
export class RemoteRunDir {
  readonly id: string
  /** The directory itself. Requests call it by this name. */
  readonly home: string
  /** What `--dir` is to a local run, and the run's folder in it. */
  readonly dir: string
  readonly folder: string
  /** The checkouts of the workspace's repository, and of the flow's if that is another. */
  readonly workspace: string
  readonly flow: string
  /** The watchdog's lock and notes. */
  readonly watchFolder: string
  /** Where the journal waits until the run is claimed. */
  readonly arriving: string

  constructor({ id, home }: Address) {
    this.id = id
    this.home = home
    this.dir = path.join(home, 'state')
    this.folder = runFolder(this.dir, id)
    this.workspace = path.join(home, 'workspace')
    this.flow = path.join(home, 'flow')
    this.watchFolder = path.join(home, 'watch')
    this.arriving = path.join(home, 'arriving.ndjson')
  }

  static at(root: string, id: string, transfer: string): RemoteRunDir {
    return new RemoteRunDir({ id, home: path.join(root, RUN_DIRS, `${id}-${transfer}`) })
  }

  static all(root: string): RemoteRunDir[] {
    const names = fs.existsSync(path.join(root, RUN_DIRS)) ? fs.readdirSync(path.join(root, RUN_DIRS)) : []
    return names.flatMap((name) => {
      const [, id, transfer] = /^(.+)-([0-9a-f]+)$/.exec(name) ?? []
      return id && transfer ? RemoteRunDir.at(root, id, transfer) : []
    })
  }

  /**
   * Opens the run directory that a caller's journal points to. That it does proves that the handoff was committed, so
   * the host takes ownership of the run if it has not yet.
   */
  static claim(address: Address): RemoteRunDir {
    const runDir = new RemoteRunDir(address)
    try {
      fs.renameSync(runDir.arriving, runDir.journal)
      syncFolder(runDir.folder)
    } catch (error) {
      if (codeOf(error) !== 'ENOENT') throw error
    }
    if (runDir.hasArrived) return runDir
    throw new Refusal(
      'run_lost',
      `run ${runDir.id} is gone from ${runDir.home}. Continue from its last copy with "remote resume ${runDir.id} --target ` +
        'NAME --override REASON".',
    )
  }

  get address(): Address {
    return { id: this.id, home: this.home }
  }

  get journal(): string {
    return journalOf(this.folder)
  }

  get hasArrived(): boolean {
    return hasJournal(this.folder)
  }

  /** Where the runner's progress goes, with whatever the flow prints. */
  get log(): string {
    return path.join(this.folder, 'logs', 'runner.log')
  }

  /** The environment variable by which the runner, and every process that it starts, can be found. */
  get mark(): string {
    return `STEPBOOK_COMMAND_${sha256(this.home).slice(0, 24)}`
  }

  get watchdog(): Holder | undefined {
    return fs.existsSync(this.watchFolder) ? holderOf(this.watchFolder) : undefined
  }

  get watch(): Watch | undefined {
    const text = this.readNote('watch.json')
    return text === undefined ? undefined : watchSchema.parse(JSON.parse(text))
  }

  read(): RemoteJournal {
    const reader = new JournalReader(this.journal, { lazy: true })
    const all = recordsOfSync(reader)
    const isReleased = handoffsOf(all).at(-1)?.target === null
    const records = isReleased ? all.slice(0, -1) : all
    const [header] = records
    const handoff = handoffsOf(records).at(-1)
    if (header?.type !== 'run' || !handoff)
      throw damaged(this.journal, 1, 'it has no record of the handoff to this host')
    return {
      bytes: isReleased ? reader.lastLineAt : reader.position.bytes,
      records,
      header,
      handoff,
      settings: settingsHistory(header, records).at(-1) ?? header,
      isReleased,
    }
  }

  /** Records a new watchdog's deadline, and clears the previous one's notes. */
  beginWatch(watch: Watch): void {
    for (const name of ['stop', 'refusal']) fs.rmSync(path.join(this.watchFolder, name), { force: true })
    this.writeNote('watch.json', `${JSON.stringify(watch)}\n`)
  }

  /** Records why the run could not start, for a client that is waiting for it. */
  writeRefusal(error: unknown): void {
    this.writeNote('refusal', JSON.stringify({ code: codeOf(error) ?? 'not_started', message: messageOf(error) }))
  }

  readRefusal(): Refusal | undefined {
    const text = this.readNote('refusal')
    if (text === undefined) return undefined
    const { code, message } = refusalSchema.parse(JSON.parse(text))
    return new Refusal(code, message)
  }

  /** Notes are small files by which the processes around a run tell each other why it is being stopped, for example. */
  writeNote(name: Note, text: string): void {
    fs.mkdirSync(this.watchFolder, { recursive: true })
    writeAtomically(path.join(this.watchFolder, name), text)
  }

  readNote(name: Note): string | undefined {
    const file = path.join(this.watchFolder, name)
    return fs.existsSync(file) ? fs.readFileSync(file, 'utf8') : undefined
  }
}
