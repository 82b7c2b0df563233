import fs from 'node:fs'
import path from 'node:path'
import { Refusal } from '../errors.js'
import { GRACE_SECONDS, isMark, newMark, ProcessTree } from '../process/index.js'
import type { RunView } from '../run/index.js'

/**
 * Keeps a file in the run's folder for each command in flight, named for its mark. It is written before the command
 * starts, so whenever the runner is killed, the next one can find what is left. It needs no sync: a machine that loses
 * power loses its processes too.
 */
export class Running {
  private readonly folder: string
  private swept?: Promise<void>

  constructor(private readonly run: RunView) {
    this.folder = path.join(run.folder, 'running')
  }

  /** Ends what this run's earlier processes left. If that will not die, the run stops rather than go on beside it. */
  endLeftovers(): Promise<void> {
    return (this.swept ??= this.sweep())
  }

  /** Runs a command under a fresh mark, once nothing is left of earlier ones. */
  async track<Result>(step: string, command: (mark: string) => Promise<Result>): Promise<Result> {
    await this.endLeftovers()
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
