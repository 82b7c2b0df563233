import type { RunView, StepHandle } from '../run/index.js'

/** Knows whether a model has changed files in this run, in this process or an earlier one. */
class Edits {
  any: boolean

  constructor({ history }: RunView) {
    this.any = [...history.root.descendants()].some(({ result }) => result?.wrote !== undefined)
  }
}

/** Records that a tool changed these files. An empty list says that it may have changed any. */
export function noteEdit(step: StepHandle, files: string[]): void {
  step.annotate({ wrote: files })
  step.run.shared(Edits).any = true
}

/** Whether any tool of this run has noted an edit. */
export function hasModelEdited(run: RunView): boolean {
  return run.shared(Edits).any
}
