import fs from 'node:fs'
import path from 'node:path'
import { writeAtomically } from '../atomic-write.js'
import { digestOf } from '../formats/digest.js'
import { syncFolder } from '../journal.js'
import type { StepHandle } from '../run/index.js'

/**
 * A write-ahead note of what a tool call is about to do. A crash can fall between the effect and the step's record, so
 * the repeated call compares the note with the current state to tell whether the effect happened.
 */
export class Intent {
  private readonly file: string

  constructor(
    private readonly step: StepHandle,
    input: object,
  ) {
    this.file = path.join(step.run.folder, 'intents', digestOf([step.id, input]))
  }

  /** What this call declared before it was interrupted, if it got that far. */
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
