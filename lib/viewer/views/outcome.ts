import { isObject } from '../../formats/json.js'
import type { PastStep } from '../../run/index.js'
import type { Outcome } from '../api-types.js'

const VERDICTS: readonly Outcome[] = ['kept', 'reverted', 'rejected', 'failed']

interface Result {
  outcome?: Outcome
  note: string
}

/** How a command or an experiment turned out. Its step completes even if it did not succeed. */
export function resultOf({ kind, name, group, result }: PastStep): Result | undefined {
  if (kind === 'exec') return commandResult(result?.output)
  if (kind === 'tool' && name === 'shell.exec') return shellResult(result?.output)
  return group && name === 'experiment' ? experimentResult(result?.output) : undefined
}

function commandResult(output: unknown): Result | undefined {
  if (!isObject(output) || typeof output.exitCode !== 'number') return undefined
  return exitResult(output.timedOut ? undefined : output.exitCode)
}

/** The tool's output is the text that the model reads, which begins with how the command ended. */
function shellResult(output: unknown): Result | undefined {
  const match = typeof output === 'string' && /^(?:Exit code (\d+)\.|Timed out after )/.exec(output)
  return match ? exitResult(match[1] === undefined ? undefined : Number(match[1])) : undefined
}

/** With no code, the command timed out. */
function exitResult(code: number | undefined): Result {
  return { outcome: code === 0 ? undefined : 'failed', note: code === undefined ? 'timed out' : `exit ${code}` }
}

function experimentResult(output: unknown): Result | undefined {
  if (!isObject(output) || typeof output.title !== 'string' || typeof output.reason !== 'string') return undefined
  const outcome = VERDICTS.find((verdict) => verdict === output.status)
  return outcome && { outcome, note: `${output.title}: ${output.reason}` }
}
