// The arguments and script for sbatch. Other users can read a job's arguments, and operators its script, so neither
// holds a secret.
import { shellWord } from '../../../formats/phrases.js'
import { secondsIn, type SlurmSettings } from './settings.js'

/** Not SIGUSR1, which makes Node open its debugger. */
export const WARNING_SIGNAL = 'SIGUSR2'
const WARNING_SECONDS = 120

export interface Batch {
  name: string
  /** For each run, the command that watches it and the file for that command's output. */
  tasks: { argv: string[]; log: string }[]
  /** Makes it an array, of which no more than `atOnce` tasks run together. */
  array?: { atOnce?: number }
}

export function sbatchArgs(settings: SlurmSettings, { name, tasks, array }: Batch): string[] {
  const { partition, account, gpus, time_limit: time, sbatch = [] } = settings
  const lead = time === undefined ? WARNING_SECONDS : Math.min(WARNING_SECONDS, Math.ceil(secondsIn(time) / 4))
  const options = {
    partition,
    account,
    gres: gpus && `gpu:${gpus}`,
    time,
    array: array && `0-${tasks.length - 1}${array.atOnce ? `%${array.atOnce}` : ''}`,
    'job-name': name,
    signal: `B:${WARNING_SIGNAL.slice('SIG'.length)}@${lead}`,
    export: 'ALL',
    chdir: '/',
    output: '/dev/null',
  }
  const given = Object.entries(options).flatMap(([key, value]) => (value === undefined ? [] : `--${key}=${value}`))
  return [...sbatch, ...given, '--requeue', '--parsable']
}

/** The command takes the shell's place, since the warning goes to that process alone. */
export function batchScript({ tasks }: Batch): string {
  const cases = tasks.map(
    ({ argv, log }, index) => `${index}) exec ${argv.map(shellWord).join(' ')} >>${shellWord(log)} 2>&1 ;;`,
  )
  return ['#!/bin/sh', 'case ${SLURM_ARRAY_TASK_ID:-0} in', ...cases, 'esac', ''].join('\n')
}
