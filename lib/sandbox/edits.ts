import type { Run, Scope } from '../run/index.js'

/** Knows whether a model has changed files in this run, in this process or an earlier one. */
class Edits {
  any: boolean

  constructor({ history }: Run) {
    this.any = [...history.root.descendants()].some(({ result }) => result?.wrote !== undefined)
  }
}

/** Records that a tool changed these files. An empty list says that it may have changed any. */
export function noteEdit(scope: Scope, files: string[]): void {
  scope.note({ wrote: files })
  scope.run.attached(Edits).any = true
}

/** Whether any tool of this run has noted an edit. */
export function hasModelEdited(run: Run): boolean {
  return run.attached(Edits).any
}
