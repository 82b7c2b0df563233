import { execFile } from 'node:child_process'
import { codeOf, messageOf, Refusal, StepbookError } from '../../../errors.js'
import { clip } from '../../../formats/phrases.js'

const TIMEOUT_MS = 120_000

/** Variables by which a user's profile could filter these commands' output, or make them prompt. */
const PREFERENCE = /^(SQUEUE|SCANCEL|SCONTROL)_|^SBATCH_(WAIT|ARRAY_INX|ERROR)$/

/** Runs one of Slurm's commands, and returns what it prints. */
export function slurm(
  command: 'sbatch' | 'squeue' | 'scancel' | 'scontrol',
  args: readonly string[],
  { input = '', env = {} }: { input?: string; env?: Record<string, string> } = {},
): Promise<string> {
  const inherited = Object.fromEntries(Object.entries(process.env).filter(([name]) => !PREFERENCE.test(name)))
  const options = { env: { ...inherited, ...env }, timeout: TIMEOUT_MS, maxBuffer: Infinity }
  return new Promise((resolve, reject) => {
    const child = execFile(command, args, options, (error, stdout, stderr) =>
      error ? reject(failureOf(command, error, stderr)) : resolve(stdout),
    )
    child.stdin?.on('error', () => undefined).end(input)
  })
}

function failureOf(command: string, error: unknown, stderr: string): StepbookError {
  if (codeOf(error) === 'ENOENT') {
    return new Refusal('no_slurm', `${command} is not on the PATH that a command gets over SSH. Is this a login node?`)
  }
  const said = stderr.replaceAll(`${command}: error: `, '').trim().replaceAll('\n', '. ')
  // An unresponsive controller says nothing about a run. It counts as `unreachable`, so that a follower retries.
  return new StepbookError(
    command === 'squeue' ? 'unreachable' : 'slurm_failed',
    `${command} failed: ${clip(said || messageOf(error), 2000)}`,
  )
}
