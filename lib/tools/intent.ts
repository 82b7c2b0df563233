import fs from 'node:fs'
import path from 'node:path'
import { writeAtomically } from '../atomic-write.js'
import { digestOf } from '../formats/digest.js'
import { syncFolder } from '../journal.js'
import type { StepHandle } from '../run/index.js'

/**
 * What a tool call is about to do, put on disk just before it does it. A crash can fall between the effect and the
 * step's record, and the call that is then repeated compares this with the world to tell which side it fell on.
 */
export class Intent {
  private readonly file: string

  constructor(
    private readonly step: StepHandle,
    input: object,
  ) {
    this.file = path.join(step.run.folder, 'intents', digestOf([step.id, input]))
  }

  /** What this call declared before it was cut off, if it got that far. */
  get earlier(): string | undefined {
    return this.step.past?.cutOff && fs.existsSync(this.file) ? fs.readFileSync(this.file, 'utf8') : undefined
  }

  declare(intent: string): void {
    const folder = path.dirname(this.file)
    if (fs.mkdirSync(folder, { recursive: true })) syncFolder(this.step.run.folder)
    writeAtomically(this.file, intent)
    syncFolder(folder)
  }
}
