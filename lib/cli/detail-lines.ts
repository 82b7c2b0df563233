import { formatSpend } from '../envelope.js'
import { messageOf } from '../errors.js'
import { age, duration } from '../formats/numbers.js'
import { isObject } from '../formats/json.js'
import { clip } from '../formats/phrases.js'
import { toYaml } from '../formats/yaml.js'
import { isListItem, type RunDetails, type StepDetails, type StepNode, type TranscriptEntry } from '../inspect/index.js'
import { gauges, modelName, displayPath, statusCell, wakeTime } from './format.js'
import { paint, type Colour, type Line } from './screen.js'
import { row } from './summary.js'
import { table, type Cell } from './table.js'
import { LONG_LIST } from './list-progress.js'

const MARKS: Record<StepNode['status'], [Colour, string]> = {
  completed: ['green', '✓'],
  failed: ['red', '✗'],
  waiting: ['yellow', '?'],
  running: ['cyan', '→'],
  unfinished: ['yellow', '·'],
}

/** What `show RUN` prints. */
export function runLines(run: RunDetails): Line[] {
  const { id, flow, model, status, reason, forked_from, waiting = [], wakes_at, tags = {} } = run
  return [
    [paint('bold', `Run ${id} `), statusCell(status), reason === undefined ? '' : `: ${reason}`],
    row('flow', displayPath(flow) + (model === null ? '' : ` with ${modelName(model)}`)),
    row('started', `${run.started_at}, ${age(run.started_at)} ago`),
    ...(forked_from ? [row('fork of', `${forked_from.run}, from ${forked_from.step}`)] : []),
    ...Object.entries(tags).map(([key, value]) => row('tag', `${key}=${value}`)),
    row('spent', gauges(run.spend, run.envelope, run.step_count)),
    ...run.overrides.map((why) => row('override', why)),
    ...run.warnings.map(({ message }) => row('warning', message)),
    ...waiting.map((each) => row('waiting', `${each.id}: ${each.message}`)),
    ...(wakes_at ? [row('wakes', wakeTime(wakes_at))] : []),
    ...treeLines(run.steps),
    ...section('output', toYaml(run.output)),
  ]
}

/** What `show RUN STEP` prints. */
export function stepLines(step: StepDetails): Line[] {
  const { id, kind, status, seconds, spend, error, conversation } = step
  const isOnlyConversation = conversation !== undefined && (kind === 'agent' || kind === 'model')
  const facts = [kind, status, duration(seconds), formatSpend(spend)].filter(Boolean).join(' · ')
  return [
    [paint('bold', id), `  ${facts}`],
    ...(isOnlyConversation ? [] : section('input', toYaml(step.input))),
    ...(conversation ?? []).flatMap(entryLines),
    ...section('earlier attempts', step.attempts.map(messageOf).join('\n')),
    ...(isOnlyConversation && kind === 'model' ? [] : section('output', toYaml(step.output))),
    ...section('error', isObject(error) && typeof error.stack === 'string' ? error.stack : toYaml(error)),
    ...(isOnlyConversation ? [] : treeLines(step.children)),
  ]
}

function treeLines(steps: StepNode[]): Line[] {
  const rowsOf = (node: StepNode, indent: string, siblings: number): Cell[][] => {
    const [colour, mark] = MARKS[node.status]
    const label = `${indent}${mark} ${node.id.slice(node.id.lastIndexOf('/') + 1)}`
    const facts = [
      formatSpend(node.spend),
      node.summary,
      node.error && clip(node.error, 100),
      node.steps_left_out && `${node.steps_left_out} deeper steps are left out`,
    ]
      .filter(Boolean)
      .join(' · ')
    const own = [
      node.status === 'completed' ? label : paint(colour, label),
      duration(node.seconds),
      ...(facts ? [facts] : []),
    ]
    const shown = siblings > LONG_LIST && isListItem(node) && isFullyCompleted(node) ? [] : node.children
    return [own, ...shown.flatMap((child) => rowsOf(child, `${indent}  `, shown.length))]
  }
  return steps.length > 0
    ? [
        '',
        ...table(
          ['STEP', 'TIME', 'SPEND'],
          steps.flatMap((node) => rowsOf(node, '', steps.length)),
        ),
      ]
    : []
}

function isFullyCompleted({ status, children }: StepNode): boolean {
  return status === 'completed' && children.every(isFullyCompleted)
}

function entryLines({ role, step, text }: TranscriptEntry): Line[] {
  return section(`${role} (${step.slice(step.lastIndexOf('/') + 1)})`, text)
}

function section(title: string, text: string): Line[] {
  return text === '' ? [] : ['', paint('cyan', `${title}:`), text.trimEnd().replace(/^(?=.)/gm, '  ')]
}
