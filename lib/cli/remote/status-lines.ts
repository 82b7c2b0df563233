// How the remote commands name a run, and show its status.
import path from 'node:path'
import { formatSpend } from '../../envelope.js'
import { age, duration } from '../../formats/numbers.js'
import { shellWord } from '../../formats/phrases.js'
import type { RemoteStatus } from '../../remote/index.js'
import { DEFAULT_DIR } from '../../run/index.js'
import { statusCell } from '../format.js'
import { text } from '../flags.js'
import { paint, type Colour, type Line } from '../screen.js'
import { choicesFor, program, row } from '../summary.js'

export const remoteRunArgument = { type: 'string', describe: 'An id, or a prefix of one' } as const
export const newestRunArgument = {
  ...remoteRunArgument,
  describe: `${remoteRunArgument.describe} [default: the newest run that was handed off]`,
} as const

export const maxHoursFlag = {
  'max-hours': text('max-hours', 'When the watchdog ends the run, in hours from now [default: 72]'),
}

export function hoursOf(maxHours: string | undefined): number | undefined {
  return maxHours === undefined ? undefined : Number(maxHours)
}

export function remoteStatusCell(status: RemoteStatus['status']): { colour: Colour; text: string } {
  if (status === 'lost') return paint('red', status)
  return status === 'unreachable' || status === 'not_started' || status === 'queued'
    ? paint('yellow', status)
    : statusCell(status)
}

/** Where a run is and how far it has got, with the commands to use next. */
export function statusLines(state: RemoteStatus, dir: string | undefined): Line[] {
  const { id, target, status, step, summary, spend, reason, deadline, warnings, updated_at, job } = state
  const isStale = status === 'unreachable' || status === 'lost'
  const spent = [formatSpend(spend), duration(spend.seconds)].filter(Boolean).join(' · ')
  return [
    [
      paint('bold', `Run ${id}`),
      target === null ? ' is on this machine, ' : ` on ${target}: `,
      remoteStatusCell(status),
    ],
    ...(reason === undefined ? [] : [row('reason', reason)]),
    ...(job ? [row('job', jobLine(job))] : []),
    ...(step === null ? [] : [row('step', step)]),
    ...(summary === undefined ? [] : [row('latest', summary)]),
    row('spent', isStale ? `${spent}, as of the copy here` : spent),
    row('updated', `${age(updated_at)} ago`),
    ...(warnings > 0 ? [row('warnings', String(warnings))] : []),
    ...(deadline === undefined ? [] : [row('deadline', `${deadline}, in ${duration(secondsUntil(deadline))}`)]),
    ...nextSteps(state, dir),
  ]
}

function jobLine({ id, state, reason, node, requeues }: NonNullable<RemoteStatus['job']>): string {
  const parts = [id, state, reason && `(${reason})`, node && `on ${node}`, requeues > 0 && `after requeue ${requeues}`]
  return parts.filter(Boolean).join(' ')
}

function nextSteps({ id, target, status, waiting = [] }: RemoteStatus, dir: string | undefined): Line[] {
  const isUsual = dir === undefined || path.resolve(dir) === path.resolve(DEFAULT_DIR)
  const call = (verb: string): string => `${program()} ${verb} ${id}${isUsual ? '' : ` --dir ${shellWord(dir)}`}`
  const resume = call(target === null ? 'resume' : 'remote resume')
  const fetch = target === null ? [] : [row('fetch', call('remote fetch'))]
  switch (status) {
    case 'queued':
    case 'running':
      return target === null ? [] : [row('follow', `${call('remote logs')} -f`)]
    case 'completed':
    case 'cancelled':
      return target === null ? [row('show', call('show'))] : fetch
    case 'waiting':
      return choicesFor(waiting, resume)
    case 'aborted':
      return [row('resume', `${resume} --envelope FILE --override REASON`), ...fetch]
    case 'unreachable':
    case 'lost':
      return [row(status === 'lost' ? 'resume' : 'if lost', `${resume} --target NAME --override REASON`)]
    default:
      return [row('resume', resume), ...fetch]
  }
}

function secondsUntil(time: string): number {
  return Math.max(0, Math.round((Date.parse(time) - Date.now()) / 1000))
}
