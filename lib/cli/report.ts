import fs from 'node:fs'
import { inspect } from 'node:util'
import { Refusal, StepbookError } from '../errors.js'
import { maskText } from '../formats/secrets.js'
import { paint, type Line } from './screen.js'

const OWN_CODE = new URL('..', import.meta.url).href

/** The exit code of a command that threw this. */
export function exitCodeOf(error: unknown): number {
  return error instanceof Refusal ? 2 : 1
}

/** Formats the error that stopped a command. Only an error that is not a `StepbookError` needs its stack. */
export function explain(error: unknown): Line[] {
  if (!(error instanceof StepbookError)) return [[paint('red', 'error: '), maskText(inspect(error))]]
  const frames = error.code === 'bad_flow' ? traceOf(error.cause).slice(1) : []
  // It is never loaded unasked, since a model may have written it.
  const hint =
    error.code === 'missing_key' && fs.existsSync('.env')
      ? ['There is a .env here. To load it, add --env-file .env']
      : []
  return [[paint('red', 'error: '), maskText(error.message)], ...hint, ...frames]
}

/** An error with its causes, and with only the user's own frames unless all are asked for. */
export function traceOf(error: unknown, allFrames = false): Line[] {
  if (!(error instanceof Error)) return error === undefined ? [] : [inspect(error)]
  const isOwn = (frame: string): boolean => frame.includes(OWN_CODE) || /\bnode:|\/p-retry\/|<anonymous>\)$/.test(frame)
  const frames = (error.stack ?? '').split('\n').filter((line) => /^\s+at /.test(line) && (allFrames || !isOwn(line)))
  const causes = error.cause === undefined ? [] : [paint('dim', 'caused by:'), ...traceOf(error.cause, allFrames)]
  return [`${error.name}: ${error.message}`, ...frames.map((frame) => paint('dim', frame)), ...causes]
}
