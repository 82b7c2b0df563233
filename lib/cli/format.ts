import path from 'node:path'
import { unconfirmedNote, type Envelope } from '../envelope.js'
import { count, dollars, duration, fromNow } from '../formats/numbers.js'
import { isObject, type Json } from '../formats/json.js'
import { clip } from '../formats/phrases.js'
import { mapScriptPath } from '../providers/index.js'
import type { RunSpend, Status } from '../run/index.js'
import { paint, type Colour } from './screen.js'

export const STATUS_COLOURS: Record<Status | 'damaged', Colour> = {
  completed: 'green',
  running: 'cyan',
  remote: 'cyan',
  waiting: 'yellow',
  interrupted: 'yellow',
  cancelled: 'yellow',
  failed: 'red',
  aborted: 'red',
  crashed: 'red',
  damaged: 'red',
}

/** A status in its colour. */
export function statusCell(status: Status | 'damaged'): { colour: Colour; text: string } {
  return paint(STATUS_COLOURS[status], status)
}

/** A run's spend against each of its caps. */
export function gauges(spend: RunSpend, envelope: Envelope, steps: number): string {
  const { max_usd, max_seconds, max_steps } = envelope
  return [
    `rounds ${count(spend.rounds)}/${count(envelope.max_rounds)}`,
    `tool calls ${count(spend.tool_calls)}/${count(envelope.max_tool_calls)}`,
    `input ${count(spend.input_tokens)}/${count(envelope.max_input_tokens)}`,
    `output ${count(spend.output_tokens)}/${count(envelope.max_output_tokens)}`,
    ...(max_steps === undefined ? [] : [`steps ${count(steps)}/${count(max_steps)}`]),
    dollars(spend.usd) + (max_usd === undefined ? '' : `/${dollars(max_usd)}`),
    duration(spend.seconds) + (max_seconds === undefined ? '' : `/${duration(max_seconds)}`),
    unconfirmedNote(spend),
  ]
    .filter(Boolean)
    .join(' · ')
}

/** When a run wakes, such as `2026-12-29T16:00:00Z, in 3 d`. */
export function wakeTime(wakes_at: string): string {
  return `${wakes_at.replace(/\.\d+Z$/, 'Z')}, ${fromNow(wakes_at)}`
}

/** A path relative to the current folder, if it lies inside it. */
export function displayPath(file: string): string {
  const relative = path.isAbsolute(file) ? path.relative('.', file) : file
  return relative.split(path.sep)[0] === '..' ? file : relative || '.'
}

/** A model's name, with a script's path made relative. */
export function modelName(model: string): string {
  return mapScriptPath(model, displayPath)
}

/** A stored value on one line. */
export function brief(value: Json | undefined, max: number): string {
  return clip(JSON.stringify(value ?? null), max)
}

/** The message of a stored error, on one line. */
export function errorLine(error: Json | undefined, max = 200): string {
  const message = isObject(error) ? error.message : error
  return typeof message === 'string' ? clip(message.slice(0, max * 2).replace(/\s+/g, ' '), max) : brief(message, max)
}
