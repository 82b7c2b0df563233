import fs from 'node:fs'
import path from 'node:path'
import { isObject } from '../formats/json.js'
import { listOf, shellWord } from '../formats/phrases.js'
import { scriptOf } from '../providers/index.js'
import {
  DEFAULT_DIR,
  isFinal,
  journalOf,
  replyWithUnnamedCall,
  type History,
  type RunHandle,
  type RunResult,
  type RunStore,
  type Waiting,
} from '../run/index.js'
import { gauges, displayPath, STATUS_COLOURS, wakeTime } from './format.js'
import { traceOf } from './report.js'
import { paint, type Line } from './screen.js'

/** The lines that say how a run ended, and why. */
export function verdictOf({ id, status, reason, error }: RunResult, verbose: boolean): Line[] {
  const trace = traceOf(error, verbose)
  const why = reason === undefined || trace.length > 0 ? '' : `: ${reason}`
  return [[paint(STATUS_COLOURS[status], `Run ${id} ${status}`), why], ...trace]
}

/** The summary rows: what a run spent, the files that it wrote, and its journal. */
export function summaryOf(run: RunHandle, { status, spend }: RunResult, wrote: ReadonlySet<string>): Line[] {
  const written = [...wrote].filter((file) => fs.existsSync(file))
  const { steps, unfinished } = run.progress()
  // The losers of a race, or steps whose `await` was forgotten.
  const abandoned = status === 'completed' ? unfinished : []
  const scripted = scriptOf(run.settings.model ?? '') ? ' (scripted model)' : ''
  return [
    row('spent', gauges(spend, run.settings.envelope, steps) + scripted),
    ...(run.settings.workspace === process.cwd() ? [] : [row('in', displayPath(run.settings.workspace))]),
    ...(written.length > 0 ? [row('wrote', listOf(written.map(displayPath), 20))] : []),
    ...(abandoned.length > 0 ? [row('cut off', `${listOf(abandoned)}: the flow returned without waiting`)] : []),
    row(
      'journal',
      run.store.url ? `${program()} logs ${run.id} --json${storeWords(run.store)}` : displayPath(journalOf(run.folder)),
    ),
  ]
}

/**
 * The step to suggest forking from: the last one whose recorded result the failing code saw. Undefined unless the
 * failure came from the flow's own code, rather than from a step that a resume would rerun from scratch.
 */
function stepToRedo(history: History): string | undefined {
  let origin = history.root
  for (let causes = history.end?.caused_by; causes?.[0] !== undefined; causes = origin.result?.caused_by) {
    const cause = history.get(causes[0])
    if (!cause?.id.startsWith(origin.id) || cause === origin) break
    origin = cause
  }
  // Agents and loops fail on their own limits, and their errors say which limit to raise. A command starts again.
  if (['agent', 'loop', 'exec'].includes(origin.kind) || history.end?.error === undefined) return undefined
  const finished = origin.children.filter(({ result, failed }) => result && !failed)
  return finished.toSorted((a, b) => (a.result?.seq ?? 0) - (b.result?.seq ?? 0)).at(-1)?.id
}

/** The exact commands that continue an unfinished run. `ended` is its history, if it failed or was aborted. */
export function nextStepsOf(
  run: RunHandle,
  { status, waiting = [], wakes_at }: Pick<RunResult, 'status' | 'waiting' | 'wakes_at'>,
  ended?: History,
): Line[] {
  if (isFinal(status)) return []
  const dir = storeWords(run.store)
  const resume = `${program()} resume ${run.id}${dir}`
  if (status === 'waiting') {
    const names = new Set(waiting.flatMap(({ name }) => name ?? []))
    return [
      ...(wakes_at ? [row('wakes', wakeTime(wakes_at))] : []),
      ...[...names].map((name) => row('send', `${program()} send ${run.id} ${shellWord(name)}=VALUE${dir}`)),
      ...(wakes_at || names.size > 0 ? [row('worker', `${program()} worker${dir}`)] : []),
      ...choicesFor(waiting, resume),
    ]
  }
  // If the flow replaced a step's error with one that has no `cause`, a plain resume would only throw it again.
  const caught = run.ending?.status === 'failed' && !run.ending.causes ? run.progress().lastFailure : undefined
  if (caught !== undefined) return [row('resume', resume), row('or retry', `${resume} --retry ${shellWord(caught)}`)]
  const redo = ended && stepToRedo(ended)
  if (redo !== undefined) {
    const fork = `${program()} fork ${run.id}${dir} --from ${shellWord(redo)}`
    return [
      row('resume', resume),
      row('', 'That replays the same results, so it fails the same way unless the cause lies elsewhere and is fixed.'),
      row('or redo', fork),
    ]
  }
  if (status !== 'aborted') return [row('resume', resume)]
  if (ended?.end?.breach?.cap === 'shared_budget') {
    return [row('resume', 'once the budget has room, or with --envelope FILE --override REASON:'), row('', resume)]
  }
  const file = shellWord(displayPath(run.settings.envelope_file ?? 'envelope.json'))
  const changed = [
    row('resume', 'change the envelope, then:'),
    row('', `${resume} --envelope ${file} --override REASON`),
  ]
  if (!ended || replyWithUnnamedCall(ended) === undefined) return changed
  return [...changed, row('', 'or refuse the call and continue:'), row('', `${resume} --override REASON`)]
}

/** The flag that a suggested command needs to find these runs, with a space before it. */
export function storeWords({ dir, url, location }: RunStore): string {
  const variable = process.argv.map((word) => /^(?:--store=)?(env:\w+)$/.exec(word)?.[1]).find(Boolean)
  const store = url ? ` --store ${variable ?? shellWord(location)}` : ''
  return store + (dir === path.resolve(DEFAULT_DIR) ? '' : ` --dir ${shellWord(displayPath(dir))}`)
}

/** The questions and decisions that a run is waiting for, with the commands that answer them. */
export function choicesFor(waiting: Waiting[], resume: string): Line[] {
  const withEach = (steps: Waiting[], flag: (id: string) => string): string =>
    [resume, ...steps.map(({ id }) => flag(shellWord(id)))].join(' ')
  const answerCommand = (steps: Waiting[]): string => withEach(steps, (id) => `--answer ${id}=VALUE`)
  const questions = waiting
    .filter(({ kind }) => kind === 'question')
    .flatMap((each) => [
      '',
      [paint('bold', each.id), ` asks: ${each.message}${hintFor(each)}`],
      row('answer', answerCommand([each])),
    ])
  const decisions = waiting.filter(({ kind }) => kind === 'decision')
  if (decisions.length === 0) return questions
  return [
    ...questions,
    '',
    ...decisions.map(({ id, message }) => [paint('bold', id), `: ${message}`]),
    row(
      'retry',
      withEach(decisions, (id) => `--retry ${id}`),
    ),
    row('or give', answerCommand(decisions)),
  ]
}

/** A hint about the expected form of an answer. */
export function hintFor({ schema, tool }: Waiting): string {
  if (tool !== undefined) return ' (yes / no / no: REASON)'
  if (!isObject(schema)) return ''
  if (Array.isArray(schema.enum))
    return ` (${schema.enum.map((choice) => (typeof choice === 'string' ? choice : JSON.stringify(choice))).join(' / ')})`
  if (schema.type === 'boolean') return ' (yes / no)'
  if (schema.type === 'number' || schema.type === 'integer') return ' (a number)'
  return schema.type === 'string' ? '' : ` (JSON that fits ${JSON.stringify(schema)})`
}

/** How this CLI was invoked, for use in suggested commands. */
export function program(): string {
  const script = process.argv[1] ?? 'stepbook'
  if (path.basename(script) !== 'stepbook') return `node ${shellWord(displayPath(script))}`
  return script.includes('/node_modules/.bin/') ? 'npx stepbook' : 'stepbook'
}

/** An indented line of a summary, with its label in a column. */
export function row(label: string, text: string): Line {
  return [paint('dim', `  ${label.padEnd(8)} `), text]
}
