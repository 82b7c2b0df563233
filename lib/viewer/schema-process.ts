// Loads one flow, and reports the schema of its input to the server.
import { messageOf } from '../errors.js'
import { maskText } from '../formats/secrets.js'
import { toJsonSchema } from '../formats/schemas.js'
import { loadFlow } from '../run/index.js'

// Whatever the flow's module has left running must not outlive the server.
process.on('disconnect', () => process.kill(process.pid, 'SIGKILL'))

try {
  const { schema } = await loadFlow(process.argv[2] ?? '')
  process.send?.({ schema: schema && toJsonSchema(schema) })
} catch (error) {
  process.send?.({ error: maskText(messageOf(error)) })
}
