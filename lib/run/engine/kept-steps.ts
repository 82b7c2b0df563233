import { listOf } from '../../formats/phrases.js'
import type { PastStep } from '../state/index.js'
import type { Run } from './run.js'

/** Under `onChanged: 'keep'`: the recorded steps that stand, although the flow now passes them other inputs. */
export class KeptSteps {
  private unreported: string[] = []
  private displaced?: PastStep[]

  constructor(private readonly run: Run) {}

  add(step: PastStep): void {
    step.kept = true
    this.unreported.push(step.id)
    this.displaced = undefined
  }

  /** Journals the steps that have been kept since the last time, so that later resumes keep them too. */
  report(): void {
    const kept = this.unreported.splice(0)
    if (kept.length === 0) return
    const message = `The flow has changed. These steps stand as they were recorded: ${listOf(kept, 20)}.`
    this.run.recorder.warn({ type: 'warn', code: 'steps_kept', message, kept })
  }

  /** The once steps whose own calls have not got their records: another call has, or none. Such a call may yet come. */
  get displacedOnceSteps(): PastStep[] {
    const { history, replay } = this.run
    const unasked = (): PastStep[] => replay.unasked().flatMap((step) => [step, ...step.descendants()])
    this.displaced ??= [...history.root.descendants()].filter(({ kept, result }) => kept && result)
    return [...this.displaced, ...unasked()].filter(({ once }) => once)
  }
}
