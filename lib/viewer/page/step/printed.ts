import type { DisplayValue, Json } from '../../api-types.js'
import { isRecord } from '../labels.js'
import { asOnTerminal } from './terminal.js'

/** A value in which what a command printed reads as its log does. That is each `stdout` and `stderr`, or all its text. */
export function withPrintedText(shown: DisplayValue, isAllPrinted = false): DisplayValue {
  if ('value' in shown) return { value: visit(shown.value, isAllPrinted) }
  return 'start' in shown && isAllPrinted ? { ...shown, start: asOnTerminal(shown.start) } : shown
}

function visit(value: Json, isPrinted: boolean): Json {
  if (typeof value === 'string') return isPrinted ? asOnTerminal(value) : value
  if (Array.isArray(value)) return value.map((item) => visit(item, isPrinted))
  if (!isRecord(value)) return value
  return Object.fromEntries(
    Object.entries(value).map(([key, inner]) => [key, visit(inner, isPrinted || key === 'stdout' || key === 'stderr')]),
  )
}
