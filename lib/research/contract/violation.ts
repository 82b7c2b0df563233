import { shellWord } from '../../formats/phrases.js'
import type { ExecResult } from '../../index.js'

const KEPT_OUTPUT = 1500

/** How a script broke its contract. The message is written for the model that must fix it. */
export interface Violation {
  code: 'crash' | 'timeout' | 'missing' | 'malformed' | 'not_finite' | 'out_of_range'
  message: string
}

export type Violated = { ok: false; violation: Violation }

/** A result, or how the contract was broken. */
export type Outcome<Value> = { ok: true; value: Value } | Violated

export function violated(code: Violation['code'], message: string): Violated {
  return { ok: false, violation: { code, message } }
}

/** A command as a model is shown it, the same on any machine. */
export function commandLine(argv: readonly string[]): string {
  return argv.map((word) => shellWord(word === process.execPath ? 'node' : word)).join(' ')
}

/** What was wrong with the way a command ended, if anything. */
export function failureOf(
  argv: readonly string[],
  ended: ExecResult,
  timeoutSeconds: number,
): Outcome<never> | undefined {
  if (ended.exitCode === 0) return undefined
  const output = (ended.stderr.trim() || ended.stdout.trim()).slice(-KEPT_OUTPUT).toWellFormed()
  const outputText = output === '' ? 'It printed nothing.' : `Its output ended:\n${output}`
  return ended.timedOut
    ? violated('timeout', `\`${commandLine(argv)}\` was stopped at its limit of ${timeoutSeconds} s. ${outputText}`)
    : violated('crash', `\`${commandLine(argv)}\` exited with ${ended.exitCode}. ${outputText}`)
}
