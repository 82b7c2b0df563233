import { count } from '../formats/numbers.js'
import { listOf } from '../formats/phrases.js'
import type { Delta } from '../providers/index.js'
import { parentId, WRAP_FLOW, type JournalRecord, type RunHandle } from '../run/index.js'
import { gauges, modelName, displayPath } from './format.js'
import { changesOf, linesOf, startLine } from './record-lines.js'
import { paint, type Screen } from './screen.js'
import { ListProgress } from './list-progress.js'

const SPINNER = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏'
const FRAME_MS = 100
const MAX_RUNNING_FOR_REDRAW = 20

/** Shows a run's progress: one line per record. On a terminal, a spinner with the spend replaces the start lines. */
export class Progress {
  private readonly running = new Set<string>()
  private readonly listProgress: ListProgress
  private timer?: NodeJS.Timeout
  private streaming?: string

  constructor(
    private readonly screen: Screen,
    private readonly run: RunHandle,
    private readonly verbose: boolean,
  ) {
    const { id, history, settings } = run
    this.listProgress = new ListProgress(run)
    if (history.segments > 0) {
      const finished = [...history.root.descendants()].filter(({ result }) => result).length
      const model = settings.model === null ? '' : ` with ${modelName(settings.model)}`
      screen.print([
        paint('bold', `Run ${id}`),
        ` of ${displayPath(settings.flow)}${model}, continuing from ${count(finished)} finished ${finished === 1 ? 'step' : 'steps'}`,
      ])
    }
    run.onStart = (step) => this.onStart(step)
    this.show()
  }

  private onStart(step: string): void {
    this.running.add(step)
    const isShown = this.verbose || (!this.screen.isTerminal && this.listProgress.depthInLongList(step) === 0)
    if (isShown) this.screen.print(startLine(step))
    // A step that blocks the event loop would prevent the timer from showing it.
    if (this.timer && this.running.size < MAX_RUNNING_FOR_REDRAW) this.draw()
  }

  onRecord(record: JournalRecord): void {
    const tally = this.listProgress.note(record)
    if (record.type === 'start') return
    if (record.type === 'step') this.running.delete(record.id)
    if (this.isFolded(record)) return
    this.streaming = undefined
    // The constructor has already announced the resume.
    const changes = record.type === 'resume' && changesOf(record).map((change) => paint('cyan', `  ${change}`))
    this.screen.print(...(changes || linesOf(record, this.verbose, tally)))
  }

  onDelta({ step, type, text }: Delta & { step: string }): void {
    if (!this.verbose) return
    if (this.streaming !== `${step} ${type}`)
      this.screen.print(paint('dim', `… ${step} ${type === 'text' ? 'says' : 'thinks'}:`))
    this.streaming = `${step} ${type}`
    this.screen.append(type === 'text' ? 'cyan' : 'dim', text)
  }

  show(): void {
    // A wrapped program has the terminal's input, and a redraw would erase what a person is typing.
    if (this.run.settings.flow === WRAP_FLOW) return
    if (this.screen.isTerminal && !this.run.ending) this.timer ??= setInterval(() => this.draw(), FRAME_MS).unref()
  }

  hide(): void {
    clearInterval(this.timer)
    this.timer = undefined
    this.screen.setFooter([])
  }

  private isFolded(record: JournalRecord): boolean {
    const isSuccess = record.type === 'step' && record.error === undefined
    return isSuccess && !this.verbose && this.listProgress.depthInLongList(record.id) > 1
  }

  private draw(): void {
    const { spend, steps } = this.run.progress()
    const parents = new Set([...this.running].map(parentId))
    const innermost = [...this.running].filter((id) => !parents.has(id))
    const spinner = SPINNER.charAt((performance.now() / FRAME_MS) % SPINNER.length)
    this.screen.setFooter([
      [paint('cyan', `${spinner} `), [this.listProgress.headline, listOf(innermost, 3)].filter(Boolean).join(' · ')],
      paint('dim', `  ${gauges(spend, this.run.settings.envelope, steps)}`),
    ])
  }
}
