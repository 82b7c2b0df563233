import fs from 'node:fs'
import path from 'node:path'
import { Refusal } from '../errors.js'
import { GRACE_SECONDS, isMark, newMark, ProcessTree } from '../process/index.js'
import { runningFolderOf, type RunView } from '../run/index.js'

/**
 * Keeps a file in the run's folder for each running command, named after its process mark. The file is written before
 * the command starts, so after the runner is killed the next one can find leftover processes. It needs no fsync: a
 * machine that loses power loses its processes too.
 */
export class RunningCommands {
  private readonly folder: string
  private swept?: Promise<void>

  constructor(private readonly run: RunView) {
    this.folder = runningFolderOf(run.folder)
  }

  /** Kills commands left by this run's earlier processes. If one survives, the run stops rather than run beside it. */
  killLeftovers(): Promise<void> {
    return (this.swept ??= this.sweep())
  }

  /** Runs a command under a new mark, once leftovers from earlier processes are gone. */
  async track<Result>(step: string, command: (mark: string) => Promise<Result>): Promise<Result> {
    await this.killLeftovers()
    const mark = newMark()
    fs.writeFileSync(path.join(this.folder, mark), step)
    try {
      return await command(mark)
    } finally {
      fs.rmSync(path.join(this.folder, mark), { force: true })
    }
  }

  private async sweep(): Promise<void> {
    fs.mkdirSync(this.folder, { recursive: true })
    await Promise.all(
      fs
        .readdirSync(this.folder)
        .filter(isMark)
        .map((mark) => this.end(mark)),
    )
  }

  private async end(mark: string): Promise<void> {
    const file = path.join(this.folder, mark)
    const step = fs.readFileSync(file, 'utf8')
    const survivors = await new ProcessTree(mark).end(GRACE_SECONDS.timeout)
    if (survivors.length === 0) return fs.rmSync(file, { force: true })
    const message = `step ${step} left pid ${survivors.join(', ')}, which KILL does not end. End that, then resume.`
    this.run.refuse(new Refusal('command_survives', message))
  }
}
