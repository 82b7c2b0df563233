import type { Reply } from './model.js'
import type { Draft } from './protocol.js'

/** What each reason means, whichever protocol it came by: compatible servers pass on those of the model behind them. */
const ENDINGS = new Map<string, Pick<Draft, 'stop'> | { code: string }>([
  ...stops('end', 'stop end_turn stop_sequence eos eos_token tool_calls tool_call tool_use function_call'),
  ...stops('length', 'length model_length max_tokens model_context_window_exceeded'),
  ...stops('pause', 'pause_turn'),
  ...stops('refusal', 'refusal content_filter safety recitation blocklist prohibited_content spii sensitive'),
  ...failures('server_error', 'error abort network_error insufficient_system_resource schema_enforcement_failed'),
  ...failures('tool_use_failed', 'function_call_filter malformed_function_call unexpected_tool_call'),
])

/** How a reply ended. A reason that is not known here is never taken for a complete reply. */
export function endingOf(reason: string): Pick<Draft, 'stop' | 'error' | 'unknownReason'> {
  // Gemini adds its own reason after a colon, as in `content_filter: RECITATION`.
  const ending = ENDINGS.get(reason.replace(/:.*/s, '').trim().toLowerCase())
  if (!ending) return { unknownReason: reason }
  return 'code' in ending ? { error: { code: ending.code, message: reason } } : ending
}

function stops(stop: Reply['stop'], reasons: string): [string, Pick<Draft, 'stop'>][] {
  return reasons.split(' ').map((reason) => [reason, { stop }])
}

function failures(code: string, reasons: string): [string, { code: string }][] {
  return reasons.split(' ').map((reason) => [reason, { code }])
}
