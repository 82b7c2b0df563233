import type { ProtocolName } from '../vendors.js'
import { anthropic } from './anthropic.js'
import { chat } from './chat.js'
import type { Protocol } from './protocol.js'
import { responses } from './responses.js'

/** The adapter for each wire format. An adapter is only ever handed events that its own schema has parsed. */
export const PROTOCOLS: Record<ProtocolName, Protocol<unknown>> = { anthropic, responses, chat }
