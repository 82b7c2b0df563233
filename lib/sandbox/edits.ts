import type { RunView, StepHandle } from '../run/index.js'

/** Tracks whether a model has changed files in this run, in this process or an earlier one. */
class Edits {
  any: boolean

  constructor({ history }: RunView) {
    this.any = [...history.root.descendants()].some(({ result }) => result?.wrote !== undefined)
  }
}

/** Records that a tool changed these files. An empty list means that it may have changed any file. */
export function recordEdit(step: StepHandle, files: string[]): void {
  step.annotate({ wrote: files })
  step.run.shared(Edits).any = true
}

/** Whether any tool in this run has recorded an edit. */
export function hasModelEdited(run: RunView): boolean {
  return run.shared(Edits).any
}
