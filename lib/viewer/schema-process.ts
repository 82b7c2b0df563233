// Loads one flow, and reports the schema of its input to the server.
import type { z } from 'zod'
import { messageOf } from '../errors.js'
import { maskText } from '../formats/secrets.js'
import { toJsonSchema } from '../formats/schemas.js'
import { loadFlow } from '../run/index.js'

// Whatever the flow's module has left running must not outlive the server.
process.on('disconnect', () => process.kill(process.pid, 'SIGKILL'))

/** JSON Schema has no dates, so zod describes one as any value. */
const describeDates: z.core.ToJSONSchemaParams['override'] = ({ zodSchema, jsonSchema }) => {
  if (zodSchema._zod.def.type === 'date') Object.assign(jsonSchema, { type: 'string', format: 'date-time' })
}

try {
  const { schema } = await loadFlow(process.argv[2] ?? '')
  process.send?.({ schema: schema && toJsonSchema(schema, describeDates) })
} catch (error) {
  process.send?.({ error: maskText(messageOf(error)) })
}
