import { z } from 'zod'
import { messageOf, StepbookError } from '../errors.js'
import { toPlainJson } from '../formats/plain-json.js'
import { READ_RESULT } from '../metering/index.js'
import type { Content, ToolCall } from '../providers/index.js'
import type { RunView } from '../run/index.js'
import { contentSchema, type ToolResult } from './messages.js'
import { builtInTool, type Tool } from './tool.js'

/** A tool result longer than this many characters is truncated for the model. */
export const RESULT_CHARACTERS = 24_000

/** How a tool's step ended. */
export type ToolOutcome = { step: string } & ({ output: unknown } | { error: unknown })

const contentsSchema = z.union([contentSchema.transform((part) => [part]), z.array(contentSchema).min(1)])

/** How a tool's step ended, according to the journal. */
export function recordedOutcome({ history, values }: RunView, step: string): ToolOutcome {
  const { output = null, error } = history.get(step)?.result ?? {}
  return error === undefined ? { step, output: values.recorded(output) } : { step, error: values.recorded(error) }
}

/** An outcome as the result that the model reads. `shorten` may truncate its text. */
export function resultOf(
  call: ToolCall | undefined,
  outcome: ToolOutcome,
  shorten = (text: string) => text,
): ToolResult {
  const { id: callId = '', name = '' } = call ?? {}
  const { text, media } = render(outcome)
  const shown: Content[] = text === '' && media.length > 0 ? [] : [{ type: 'text', text: shorten(text) }]
  return { callId, name, content: [...shown, ...media], isError: 'error' in outcome }
}

/** Converts a tool's outcome to text, images and files, without truncation. */
export function render(outcome: ToolOutcome): { text: string; media: Content[] } {
  if ('error' in outcome) return { text: `Error: ${messageOf(outcome.error)}`, media: [] }
  const { output } = outcome
  if (typeof output === 'string') return { text: output, media: [] }
  if (output === undefined) return { text: 'Done.', media: [] }

  const parts = contentsSchema.safeParse(output).data
  if (!parts) return { text: toPlainJson(output, { bytes: ({ length }) => `(${length} bytes)` }), media: [] }
  return {
    text: parts.flatMap((part) => (part.type === 'text' ? part.text : [])).join('\n'),
    media: parts.filter(({ type }) => type !== 'text'),
  }
}

/** What stands for an image or a file where only text can be shown. */
export function placeholderFor({ type }: Content): string {
  return type === 'image' ? '(an image)' : '(a PDF)'
}

/** Truncates text to its head and tail, with a notice between them. */
export function headAndTail(text: string, maxLength: number, notice: (from: number, to: number) => string): string {
  if (text.length <= maxLength) return text.toWellFormed()
  const from = Math.ceil(maxLength / 2)
  const to = text.length - (maxLength - from)
  return `${text.slice(0, from)}\n[${notice(from, to)}]\n${text.slice(to)}`.toWellFormed()
}

/** A result as the model sees it: in full, or truncated with a notice that says how to read the rest. */
export function truncateResult(text: string, step: string): string {
  return headAndTail(text, RESULT_CHARACTERS, (from, to) => {
    const call = JSON.stringify({ step, offset: from })
    return `Characters ${from} to ${to} of ${text.length} are left out. To read them, call ${READ_RESULT} with ${call}.`
  })
}

/** The built-in tool that reads the rest of a truncated result. It sees only this conversation's results. */
export function readResultTool(fullResults: ReadonlyMap<string, string>): Tool {
  return builtInTool({
    name: READ_RESULT,
    description: 'Read more of a tool result that was cut short.',
    input: z.object({ step: z.string(), offset: z.int().min(0).describe('The character to start at') }),
    readOnly: true,
    run({ step, offset }) {
      const text = fullResults.get(step)
      if (text === undefined) throw new StepbookError('unknown_step', `no result of ${step} was cut short.`)
      const end = offset + RESULT_CHARACTERS - 200
      const more = end < text.length ? `\n[This goes on at offset ${end}, of ${text.length}.]` : ''
      return text.slice(offset, end).toWellFormed() + more
    },
  })
}
