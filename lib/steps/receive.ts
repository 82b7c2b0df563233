import { StepbookError } from '../errors.js'
import { toZod, type Schema } from '../formats/schemas.js'
import { checkOptions, runStep, titleOf, type StepHandle } from '../run/index.js'
import { parseAnswer, waitOptionsSchema } from './answers.js'
import { deadlineOf, recordDeadline } from './deadline.js'

interface ReceiveOptions<Value, Default> {
  /** A message that does not match is journaled with a warning, and skipped. */
  schema?: Schema<Value>
  /** Counted from when the step first began to wait, including time while the run is stopped. */
  timeoutSeconds?: number
  /** What to return on timeout, such as `null`. Without one, the step fails with the code `timeout`. */
  default?: Default
}

/** Returns the next message that was sent to this run under this name, and waits for one if need be. */
export function receive<Value = unknown, const Default = never>(
  name: string,
  options: ReceiveOptions<Value, Default> = {},
): Promise<Value | NoInfer<Default>> {
  checkOptions(waitOptionsSchema, options, titleOf('receive', name))
  const { timeoutSeconds } = options
  return runStep({
    name,
    kind: 'receive',
    // With no input, a deploy can change the schema or the timeout of a conversation that is open.
    input: null,
    durable: true,
    admit: timeoutSeconds === undefined ? undefined : (step) => recordDeadline(step, timeoutSeconds),
    body: (_input, _context, step) => nextMessage(name, options, step),
  })
}

async function nextMessage<Value, Default>(
  name: string,
  options: ReceiveOptions<Value, Default>,
  step: StepHandle,
): Promise<Value | Default> {
  const { timeoutSeconds = Infinity } = options
  const schema = options.schema && toZod(options.schema)
  const key = { kind: 'message', name, message: `It waits for a message named ${name}.`.toWellFormed() } as const
  const wakesAt = deadlineOf(step, timeoutSeconds)
  for (let message; (message = await step.suspend({ key, wakesAt }));) {
    const parsed = await parseAnswer(message, schema)
    if ('fault' in parsed) step.reject(message, 'bad_message', `A message to ${step.id} is skipped: ${parsed.fault}`)
    else if (step.accept(message)) return parsed.value
  }
  if (options.default !== undefined) return options.default
  throw new StepbookError('timeout', `no message came to ${step.id} in ${timeoutSeconds} s, and it has no default.`)
}
