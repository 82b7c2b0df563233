import fs from 'node:fs'
import path from 'node:path'
import { z } from 'zod'
import { writeAtomically } from '../../atomic-write.js'
import { codeOf, Refusal } from '../../errors.js'
import { sha256 } from '../../formats/digest.js'
import { damaged, JournalReader, syncFolder } from '../../journal.js'
import {
  handoffsOf,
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
import { Queue } from '../slurm/queue.js'
import type { Address } from './protocol.js'

const watchSchema = z.object({
  v: z.literal(1),
  deadline: z.string(),
  /** How many records the journal had when this watch began. */
  after: z.int(),
})

type Note = 'watch.json' | 'job.json' | 'stop' | 'refusal'

export type Watch = z.infer<typeof watchSchema>

/** A run's journal on a box, up to the record that gave the run back, if one has. */
export interface Logbook {
  /** How many bytes of the file the records take. */
  bytes: number
  records: JournalRecord[]
  header: Recorded<RunEntry>
  /** The record that brought it here. */
  handoff: Handoff
  settings: Settings
  isReleased: boolean
}

/** The time that one run spends on one box, as a folder there. Another handoff of the same run gets another. */
export class Stay {
  readonly id: string
  readonly home: string
  /** What `--dir` is to a local run, and the run's folder in it. */
  readonly dir: string
  readonly folder: string
  /** The checkouts of the workspace's repository, and of the flow's if that is another. */
  readonly workspace: string
  readonly flow: string
  /** The watchdog's lock and notes. */
  readonly watchFolder: string
  /** The journal, until the sender's own says that the run is here. */
  readonly arriving: string

  constructor(
    { id, home }: Address,
    /** On a cluster, where its job is looked up. Stays may share one. */
    readonly queue = new Queue(),
  ) {
    this.id = id
    this.home = home
    this.dir = path.join(home, 'state')
    this.folder = runFolder(this.dir, id)
    this.workspace = path.join(home, 'workspace')
    this.flow = path.join(home, 'flow')
    this.watchFolder = path.join(home, 'watch')
    this.arriving = path.join(home, 'arriving.ndjson')
  }

  static at(root: string, id: string, transfer: string, queue?: Queue): Stay {
    return new Stay({ id, home: path.join(root, 'runs', `${id}-${transfer}`) }, queue)
  }

  static all(root: string): Stay[] {
    const names = fs.existsSync(path.join(root, 'runs')) ? fs.readdirSync(path.join(root, 'runs')) : []
    const queue = new Queue()
    return names.flatMap((name) => {
      const [, id, transfer] = /^(.+)-([0-9a-f]+)$/.exec(name) ?? []
      return id && transfer ? Stay.at(root, id, transfer, queue) : []
    })
  }

  /** The stay that a caller's journal names. That it does is the proof that the run is now this machine's. */
  static claimed(address: Address, queue?: Queue): Stay {
    const stay = new Stay(address, queue)
    try {
      fs.renameSync(stay.arriving, stay.journal)
      syncFolder(stay.folder)
    } catch (error) {
      if (codeOf(error) !== 'ENOENT') throw error
    }
    if (stay.hasArrived) return stay
    throw new Refusal(
      'run_lost',
      `run ${stay.id} is gone from ${stay.home}. Go on from its last copy with "remote resume ${stay.id} --target ` +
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
    return fs.existsSync(this.journal)
  }

  /** Where the runner's progress goes, with whatever the flow prints. */
  get log(): string {
    return path.join(this.folder, 'logs', 'runner.log')
  }

  /** The variable by which the runner, and all that it starts, can be found. */
  get mark(): string {
    return `STEPBOOK_COMMAND_${sha256(this.home).slice(0, 24)}`
  }

  get watchdog(): Holder | undefined {
    return fs.existsSync(this.watchFolder) ? holderOf(this.watchFolder) : undefined
  }

  get watch(): Watch | undefined {
    const text = this.noted('watch.json')
    return text === undefined ? undefined : watchSchema.parse(JSON.parse(text))
  }

  read(): Logbook {
    const reader = new JournalReader(this.journal, { lazy: true })
    const all = recordsOfSync(reader)
    const isReleased = handoffsOf(all).at(-1)?.target === null
    const records = isReleased ? all.slice(0, -1) : all
    const [header] = records
    const handoff = handoffsOf(records).at(-1)
    if (header?.type !== 'run' || !handoff) throw damaged(this.journal, 1, 'it does not say how the run came here')
    return {
      bytes: isReleased ? reader.lastLineAt : reader.position.bytes,
      records,
      header,
      handoff,
      settings: settingsHistory(header, records).at(-1) ?? header,
      isReleased,
    }
  }

  /** Begins a watch, and forgets what was said during the last. */
  beginWatch(watch: Watch): void {
    for (const name of ['stop', 'refusal']) fs.rmSync(path.join(this.watchFolder, name), { force: true })
    this.note('watch.json', `${JSON.stringify(watch)}\n`)
  }

  /** The processes of a watch tell each other why the run is being stopped, or why it could not begin. */
  note(name: Note, text: string): void {
    fs.mkdirSync(this.watchFolder, { recursive: true })
    writeAtomically(path.join(this.watchFolder, name), text)
  }

  noted(name: Note): string | undefined {
    const file = path.join(this.watchFolder, name)
    return fs.existsSync(file) ? fs.readFileSync(file, 'utf8') : undefined
  }
}
