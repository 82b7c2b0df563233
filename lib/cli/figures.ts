import path from 'node:path'
import type { Envelope, Spend } from '../envelope.js'
import { isObject, type Json } from '../formats/json.js'
import { clip } from '../formats/phrases.js'
import { mapScriptPath } from '../providers/resolve.js'
import type { RunSpend } from '../run/records.js'
import type { Status } from '../run/status.js'
import { paint, type Colour } from './screen.js'

export const STATUS_COLOURS: Record<Status | 'damaged', Colour> = {
  completed: 'green',
  running: 'cyan',
  remote: 'cyan',
  waiting: 'yellow',
  interrupted: 'yellow',
  failed: 'red',
  aborted: 'red',
  crashed: 'red',
  damaged: 'red',
}

export function statusCell(status: Status | 'damaged'): { colour: Colour; text: string } {
  return paint(STATUS_COLOURS[status], status)
}

/** The time since then, in its largest unit. */
export function age(since: string): string {
  const seconds = Math.max(0, (Date.now() - Date.parse(since)) / 1000)
  const units = [
    ['d', 86_400],
    ['h', 3600],
    ['min', 60],
  ] as const
  const [unit, size] = units.find(([, each]) => seconds >= each) ?? ['s', 1]
  return `${Math.floor(seconds / size)} ${unit}`
}

export function duration(seconds: number): string {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`
  if (seconds < 60) return `${seconds.toFixed(1)} s`
  const minutes = Math.floor(seconds / 60)
  return minutes < 60
    ? `${minutes} min ${Math.floor(seconds % 60)} s`
    : `${Math.floor(minutes / 60)} h ${minutes % 60} min`
}

export function dollars(usd: number | null): string {
  return usd === null ? 'cost unknown' : `$${usd.toFixed(usd > 0 && usd < 1 ? 4 : 2)}`
}

/** Digits in threes. `toLocaleString` would load locale data at every start. */
export function count(number: number): string {
  return String(number).replace(/\B(?=(\d{3})+$)/g, ',')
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
  ].join(' · ')
}

/** The parts of a spend that are not nothing. */
export function brieflySpent(spend: Spend): string {
  const { rounds, tool_calls, usd } = spend
  const some = (number: number, noun: string): string[] =>
    number > 0 ? [`${count(number)} ${noun}${number > 1 ? 's' : ''}`] : []
  const unknown = usd === null ? [dollars(usd)] : []
  return [
    ...some(rounds, 'round'),
    ...some(tool_calls, 'call'),
    ...(rounds > 0 ? [tokens(spend)] : []),
    ...unknown,
  ].join(', ')
}

/** What one model call cost. */
export function tokens({ input_tokens, output_tokens, usd }: Spend): string {
  return `${count(input_tokens)} in, ${count(output_tokens)} out${usd ? `, ${dollars(usd)}` : ''}`
}

/** A path relative to the current folder, if it lies inside it. */
export function nearby(file: string): string {
  const relative = path.isAbsolute(file) ? path.relative('.', file) : file
  return relative.split(path.sep)[0] === '..' ? file : relative || '.'
}

export function modelName(model: string): string {
  return mapScriptPath(model, nearby)
}

/** A stored value on one line. */
export function brief(value: Json | undefined, most: number): string {
  return clip(JSON.stringify(value ?? null), most)
}

/** The message of a stored error, on one line. */
export function errorLine(error: Json | undefined, most = 200): string {
  const message = isObject(error) ? error.message : error
  return typeof message === 'string'
    ? clip(message.slice(0, most * 2).replace(/\s+/g, ' '), most)
    : brief(message, most)
}
