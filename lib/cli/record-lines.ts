import { formatSpend, tokens } from '../envelope.js'
import { duration } from '../formats/numbers.js'
import { isObject, type Json } from '../formats/json.js'
import { clip, listOf } from '../formats/phrases.js'
import { scriptOf } from '../providers/index.js'
import type { EndEntry, JournalRecord, Recorded, ResumeEntry, StepEntry } from '../run/index.js'
import { brief, errorLine, modelName, displayPath, statusCell } from './format.js'
import { paint, type Line } from './screen.js'

/** Formats a record for a log. If it is an item of a list, `tally` is that list's progress. */
export function linesOf(record: JournalRecord, verbose: boolean, tally?: string): Line[] {
  const detail = (label: string, value: Json | undefined): Line[] =>
    verbose && value !== undefined ? [paint('dim', `    ${label} ${brief(value, 400)}`)] : []
  switch (record.type) {
    case 'run': {
      const model = record.model === null ? '' : ` with ${modelName(record.model)}`
      return [
        [paint('bold', `Run ${record.id}`), ` of ${displayPath(record.flow)}${model}`],
        ...detail('input', record.input),
      ]
    }
    case 'resume':
      return [paint('cyan', ['Resumed', ...changesOf(record)].join('; '))]
    case 'fork':
      return [paint('cyan', `Forked from run ${record.run}, at ${record.step}`)]
    case 'handoff': {
      if (record.store) return record.target === null ? [] : [paint('cyan', `Copied to ${record.target}`)]
      const move = record.target === null ? 'Fetched back to this machine' : `Handed to ${record.target}`
      return [paint('cyan', record.override === undefined ? move : `${move} from a lost machine: ${record.override}`)]
    }
    case 'start':
      return [startLine(record.id)]
    case 'attempt': {
      const cost = record.spend.unconfirmed ? paint('dim', `  ${tokens(record.spend)}`) : ''
      if (record.retry_in_seconds === undefined)
        return cost ? [[paint('yellow', '✗ '), `${record.id}  cut off`, cost]] : []
      const what = `attempt ${record.attempt} failed, retry in ${duration(record.retry_in_seconds)}`
      return [[paint('yellow', '↻ '), `${record.id}  ${what}: ${errorLine(record.error)}`, cost]]
    }
    case 'step':
      return [stepLine(record, tally), ...detail('input', record.input), ...detail('output', record.output)]
    case 'warn':
      return [paint('yellow', `! warning: ${record.message}`)]
    default:
      return []
  }
}

/** The line for a step that has begun. */
export function startLine(step: string): Line {
  return paint('dim', `→ ${step}`)
}

/** How one of a run's processes ended, with the spend so far. */
export function endLine({ status, reason, spend }: EndEntry): Line {
  const facts = [formatSpend(spend), duration(spend.seconds)].filter(Boolean).join(' · ')
  return ['Ended ', statusCell(status), reason === undefined ? '' : `: ${reason}`, paint('dim', `  ${facts}`)]
}

function stepLine(record: Recorded<StepEntry>, tally: string | undefined): Line {
  const facts = paint('dim', `  ${[duration(record.ms / 1000), ...factsOf(record), tally].filter(Boolean).join(' · ')}`)
  if (record.error === undefined)
    return [paint('green', '✓ '), record.id, facts, record.summary ? paint('cyan', `  ${record.summary}`) : '']
  return [paint('red', '✗ '), record.id, facts, `  ${errorLine(record.error)}`]
}

/** The few facts to show for this kind of step. */
function factsOf({ kind, input, output, spend, model, estimated }: Recorded<StepEntry>): string[] {
  if (kind === 'tool') return [brief(input, 60)]
  if (kind === 'exec' && isObject(output)) return [output.timedOut ? 'timed out' : `exit ${brief(output.exitCode, 9)}`]
  if (spend.rounds === 0) return [formatSpend(spend)]
  const isScripted = typeof model === 'string' && scriptOf(model) !== undefined
  const notices = isObject(output) && Array.isArray(output.notices) ? output.notices : []
  const noticeLines = notices
    .filter((notice) => typeof notice === 'string')
    .map((notice) => `told: ${clip(notice.replaceAll('\n', ' '), 120)}`)
  return [tokens(spend), ...(estimated ? ['estimated'] : []), ...(isScripted ? ['scripted'] : []), ...noticeLines]
}

/** What a resume changed, as a phrase for each kind of change. */
export function changesOf({
  answers,
  reopened,
  kept,
  cut_off,
  model,
  workspace,
  refused,
  override,
}: ResumeEntry): string[] {
  return [
    answers && `answered: ${listOf(Object.keys(answers))}`,
    reopened && `reopened: ${listOf(reopened)}`,
    kept && `kept: ${listOf(kept)}`,
    cut_off && `cut off, and charged what they had reserved: ${listOf(cut_off)}`,
    model && `model: ${modelName(model)}`,
    workspace && `workspace: ${displayPath(workspace)}`,
    override && (refused ? `unknown tool refused at ${refused}: ${override}` : `envelope changed: ${override}`),
  ].filter((change) => typeof change === 'string')
}
