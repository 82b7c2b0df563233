import { listOf } from '../../formats/phrases.js'
import type { Replay } from '../replay/index.js'
import type { History, PastStep } from '../state/index.js'
import type { Recorder } from './recorder.js'

/** Under `onChanged: 'keep'`: the recorded steps that stand, although the flow now passes them other inputs. */
export class KeptSteps {
  private unreported: string[] = []
  private displaced?: PastStep[]

  constructor(private readonly run: { history: History; replay: Replay; recorder: Recorder }) {}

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

  /** Journals the steps that the flow no longer calls, so that later replays do not wait a second for them. */
  reportDropped(): void {
    const dropped = this.run.replay.uncalled().map(({ id }) => id)
    if (dropped.length === 0) return
    const message = `The flow no longer asks for these steps: ${listOf(dropped, 20)}.`
    this.run.recorder.warn({ type: 'warn', code: 'unused_steps', message, dropped })
  }

  /** The once steps whose own calls have not got their records: another call has, or none. Such a call may yet come. */
  get displacedOnceSteps(): PastStep[] {
    const { history, replay } = this.run
    const withAllInside = (step: PastStep): PastStep[] => [step, ...step.descendants()]
    this.displaced ??= [...history.root.descendants()].flatMap((step) =>
      step.isDropped ? withAllInside(step) : step.kept && step.result ? step : [],
    )
    return [...this.displaced, ...replay.uncalled().flatMap(withAllInside)].filter(({ once }) => once)
  }
}
