import { z } from 'zod'
import { jsonIn } from '../../formats/json.js'
import type { ToolCall } from '../model.js'

/** An object in a request or a response. */
export type Json = Record<string, unknown>

/** A field that counts as absent when it is null or of another type. */
export function lenient<T>(schema: z.ZodType<T>): z.ZodOptional<z.ZodType<T | undefined>> {
  return schema
    .nullish()
    .catch(undefined)
    .transform((value) => value ?? undefined)
    .optional()
}

export const maybeText = lenient(z.string())
export const maybeNumber = lenient(z.number())

/** A call's arguments as text, whether they came as text, as an object or not at all. */
export function argumentText(value: unknown): string {
  return typeof value === 'string' ? value : value === undefined || value === null ? '' : JSON.stringify(value)
}

/** The URLs in a list of search results. */
export function urlsIn(results: unknown): string[] {
  const parsed = z.array(z.object({ url: maybeText })).safeParse(results).data ?? []
  return parsed.flatMap(({ url }) => url ?? [])
}

/** A call's input, from the text of its arguments. */
export function inputFrom(text: string): Pick<ToolCall, 'input' | 'malformed'> {
  const input = text.trim() === '' ? {} : jsonIn(text)
  return input === undefined ? { input: {}, malformed: text } : { input: input ?? {} }
}
