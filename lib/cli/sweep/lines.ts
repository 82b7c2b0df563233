import path from 'node:path'
import { addSpend, formatSpend, NO_SPEND, type Spend } from '../../envelope.js'
import { digestOf } from '../../formats/digest.js'
import { count, dollars, duration } from '../../formats/numbers.js'
import { clip, listOf, shellWord } from '../../formats/phrases.js'
import { toPlainJson } from '../../formats/plain-json.js'
import { DEFAULT_DIR, runIds, type Settings } from '../../run/index.js'
import { canResume, runsAmong, type Sweep, type SweepRunState } from '../../sweep/index.js'
import { modelName, displayPath, statusCell } from '../format.js'
import { paint, type Line } from '../screen.js'
import { choicesFor, program, row } from '../summary.js'
import { table, type Cell } from '../table.js'

/** What there is to do, and the most that it can cost. `usedUsd` is how much of the sweep's cap is gone. */
export function openingLines(
  { name, settings, maxUsd }: Sweep,
  states: SweepRunState[],
  most: Spend,
  usedUsd = 0,
): Line[] {
  const unfinished = states.filter(canResume)
  const withModel = settings.model === null ? '' : ` with ${modelName(settings.model)}`
  const title = [paint('bold', `Sweep ${name}`), ` of ${displayPath(settings.flow)}${withModel}`]
  const toRun = row('to run', `${count(unfinished.length)} of ${count(states.length)}`)
  if (unfinished.length === 0) return [title, toRun]

  const isCapped = most.rounds === 0 || unfinished.every((each) => each.settings.envelope.max_usd !== undefined)
  const uncapped =
    most.usd === null ? 'an unknown cost' : `${dollars(most.usd)}${isCapped ? '' : " at that model's price"}`
  const leftUsd = Math.max(0, (maxUsd ?? Infinity) - usedUsd)
  const price = leftUsd < (most.usd ?? Infinity) ? dollars(leftUsd) : uncapped
  const amounts =
    `${count(most.rounds)} rounds, ${count(most.tool_calls)} tool calls, ` +
    `${count(most.input_tokens)} input and ${count(most.output_tokens)} output tokens`
  return [
    title,
    toRun,
    ...(maxUsd === undefined ? [] : [row('cap', `${dollars(maxUsd)} in all, with ${dollars(leftUsd)} left`)]),
    row('at worst', `${price}: ${amounts}`),
    ...warningsOf(unfinished),
  ]
}

/** A key that is misspelt on every line should be seen before the runs have spent anything on its default. */
function warningsOf(states: SweepRunState[]): Line[] {
  const lines = new Map<string, string[]>()
  for (const { member } of states) {
    for (const { message } of member.plan.warnings) {
      if (!lines.get(message)?.push(String(member.line))) lines.set(message, [String(member.line)])
    }
  }
  return [...lines].slice(0, 10).map(([message, where]) => paint('yellow', `Line ${listOf(where)}: ${message}`))
}

/** Says which results may not be those of the flow as it is now. Even a quiet sweep shows this. */
export function codeWarnings(states: SweepRunState[]): Line[] {
  const warnings = {
    changed: 'began with an earlier version of the flow, and keep what they did then.',
    unknown: 'have no record of their code, so an edit to the flow cannot be seen. If you made one, give a new --id.',
  }
  return Object.entries(warnings).flatMap(([code, warning]) => {
    const { length } = states.filter((each) => each.code === code)
    return length > 0 ? [paint('yellow', `${count(length)} of the runs ${warning}`)] : []
  })
}

/** A run that has begun keeps its envelope, which a person who has just raised a cap would not expect. */
export function envelopeWarnings({ settings, maxUsd }: Sweep, unfinished: SweepRunState[]): Line[] {
  // A run takes the sweep's present cap, so that is not a difference.
  const idOf = ({ envelope, envelope_id }: Settings): string =>
    maxUsd === undefined ? envelope_id : digestOf({ ...envelope, shared_budget: undefined })
  const older = unfinished.filter((each) => idOf(each.settings) !== idOf(settings))
  if (older.length === 0) return []
  const advice = 'To change that, resume each with --envelope and --override, or start a new sweep with --id NAME.'
  return [
    paint(
      'yellow',
      `${count(older.length)} of the unfinished runs began under another envelope, and keep it. ${advice}`,
    ),
  ]
}

/** The runs of lines that have since been edited or removed. */
export function strayWarnings({ name, settings, members }: Sweep): Line[] {
  const current = new Set(members.map(({ plan }) => plan.id))
  const strays = runsAmong(runIds(settings.dir), name).filter((id) => !current.has(id))
  if (strays.length === 0) return []
  const what = `Sweep ${name} also has runs of inputs that are not in this file, and diff counts them until you prune them`
  return [paint('yellow', `${what}: ${listOf(strays)}.`)]
}

export function changeLine(state: SweepRunState): Line {
  const { member, status } = state
  const { colour } = cellOf(status)
  const detail = status === 'running' ? brief(member.input, 60) : outcomeOf(state)
  return [paint(colour, status.padEnd(12)), member.plan.id, paint('dim', `  ${detail}`)]
}

/** How many there are of each status. */
export function tally(statuses: string[]): string {
  const counts = new Map<string, number>()
  for (const status of statuses) counts.set(status, (counts.get(status) ?? 0) + 1)
  return [...counts].map(([status, number]) => `${count(number)} ${status}`).join(', ')
}

/** The table of results, and what to do about the runs that did not complete. A quiet sweep shows only those. */
export function closingLines(sweep: Sweep, states: SweepRunState[], quiet: boolean): Line[] {
  const shown = states.filter(({ status }) => !quiet || status !== 'completed')
  if (shown.length === 0) return []
  const spent = states.reduce((total, { spend }) => addSpend(total, spend ?? {}), NO_SPEND)
  const statuses = states.map(({ status }) => status)
  return [
    '',
    ...table(['LINE', 'RUN', 'INPUT', 'STATUS', 'TIME', 'COST', 'RESULT'], shown.map(rowOf)),
    '',
    [paint('bold', `Sweep ${sweep.name}`), `: ${tally(statuses)}`],
    row('spent', formatSpend(spent) || 'nothing'),
    ...nextSteps(sweep, states),
  ]
}

/** One run, as it goes to stdout. */
export function resultOf({
  member,
  status,
  output,
  reason,
  waiting,
  spend,
  settings,
  target,
  code,
}: SweepRunState): object {
  const { line, input, plan } = member
  const workspace = settings.workspace === plan.settings.workspace ? undefined : settings.workspace
  return {
    line,
    id: plan.id,
    input,
    status,
    output,
    reason,
    waiting,
    spend,
    workspace,
    target,
    flow_changed: code === 'changed' || undefined,
  }
}

function nextSteps({ settings }: Sweep, states: SweepRunState[]): Line[] {
  const dir = settings.dir === path.resolve(DEFAULT_DIR) ? '' : ` --dir ${shellWord(displayPath(settings.dir))}`
  const envelope = shellWord(displayPath(settings.envelope_file ?? 'envelope.json'))
  const resume = ({ member }: SweepRunState): string => `${program()} resume ${member.plan.id}${dir}`
  const aborted = states.filter(({ status, hasHitCap }) => status === 'aborted' && !hasHitCap)
  const targets = new Set(states.flatMap(({ target }) => target ?? []))
  const hasHitCap = states.some((each) => each.hasHitCap)
  const again = hasHitCap ? 'the cap is reached, so run it again with a higher --max-usd' : 'run the same command again'
  return [
    ...(states.some((each) => canResume(each) && !each.target) ? [row('resume', again)] : []),
    ...[...targets].map((target) => row('follow', `run it again with --target ${shellWord(target)}`)),
    ...(targets.size > 0 ? [row('or stop', `${program()} remote kill RUN${dir}, or scancel the array`)] : []),
    ...(aborted.length > 0 ? [row('aborted', 'to allow a run more, change the envelope, then:')] : []),
    ...aborted.map((each) => row('', `${resume(each)} --envelope ${envelope} --override REASON`)),
    ...states.flatMap((each) => (each.status === 'waiting' ? choicesFor(each.waiting ?? [], resume(each)) : [])),
  ]
}

function rowOf(state: SweepRunState): Cell[] {
  const { member, status, spend } = state
  const figures = spend ? [duration(spend.seconds), spend.usd === null ? '?' : dollars(spend.usd)] : ['', '']
  return [String(member.line), member.plan.id, brief(member.input, 30), cellOf(status), ...figures, outcomeOf(state)]
}

function cellOf(status: SweepRunState['status']): ReturnType<typeof paint> {
  return status === 'pending' || status === 'queued' ? paint('dim', status) : statusCell(status)
}

function outcomeOf({ status, output, reason, target }: SweepRunState): string {
  if (status === 'completed') return brief(output, 60)
  return clip((reason ?? (target === undefined ? '' : `on ${target}`)).replace(/\s+/g, ' '), 200)
}

function brief(value: unknown, most: number): string {
  return clip(toPlainJson(value), most)
}
