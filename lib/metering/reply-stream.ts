import fs from 'node:fs'
import path from 'node:path'
import { messageOf } from '../errors.js'
import { sha256 } from '../formats/digest.js'
import type { Delta } from '../providers/index.js'
import type { StepHandle } from '../run/index.js'

/** A reply that ends sooner than this costs no write. */
const FLUSH_MS = 100

/** Where the reply to a model step is while it streams, as a line of JSON for each `Delta`. */
export function streamFileOf(folder: string, step: string): string {
  return path.join(folder, 'replies', `${sha256(step).slice(0, 16)}.ndjson`)
}

/**
 * Passes one attempt's reply on as it arrives: to the run's listener, and through a file to the viewer. The file is only
 * a preview. No run reads it, and it is removed when the attempt ends.
 */
export class ReplyStream {
  private readonly file: string
  private pending = ''
  private timer?: NodeJS.Timeout
  private isOn: boolean
  private hasFile = false

  constructor(
    private readonly step: StepHandle,
    private readonly attempt: number,
  ) {
    this.file = streamFileOf(step.run.folder, step.id)
    // A run in a database may be on a machine with no disk to write to.
    this.isOn = step.run.store.url === undefined
    if (this.isOn && step.past?.cutOff) this.remove()
  }

  readonly onDelta = ({ type, text }: Delta): void => {
    this.step.run.stream({ type, text, step: this.step.id, attempt: this.attempt })
    if (!this.isOn) return
    this.pending += `${JSON.stringify({ type, text })}\n`
    this.timer ??= setTimeout(() => this.flush(), FLUSH_MS).unref()
  }

  close(): void {
    clearTimeout(this.timer)
    this.isOn = false
    if (this.hasFile) this.remove()
  }

  private flush(): void {
    this.orWarn(() => {
      if (!this.hasFile) fs.mkdirSync(path.dirname(this.file), { recursive: true })
      this.hasFile = true
      fs.appendFileSync(this.file, this.pending, { mode: 0o600 })
    })
    this.pending = ''
    this.timer = undefined
  }

  private remove(): void {
    this.orWarn(() => fs.rmSync(this.file, { force: true }))
  }

  /** A reply that is being paid for must not fail for the sake of its preview. */
  private orWarn(write: () => void): void {
    try {
      write()
    } catch (error) {
      this.isOn = false
      this.step.warnOnce('no_reply_preview', `The viewer cannot show replies as they stream: ${messageOf(error)}`)
    }
  }
}
