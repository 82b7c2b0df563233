import { stat } from 'node:fs/promises'
import path from 'node:path'
import { envelopeSchema, type Envelope } from './envelope/schema.js'
import { Refusal } from './errors.js'
import { digestOf } from './formats/digest.js'
import { parseJson } from './formats/json.js'
import { readText } from './formats/text.js'
import { validate } from './formats/validate.js'

export { Breach, type Figures } from './envelope/breach.js'
export { Budget, type Reservation } from './envelope/budget.js'
export {
  amountSchema,
  capsDollars,
  envelopeSchema,
  limitsSchema,
  sandboxSchema,
  type Amount,
  type Envelope,
  type Limits,
  type SandboxSettings,
} from './envelope/schema.js'
export {
  periodOf,
  SharedBudget,
  type BudgetEntry,
  type BudgetJournal,
  type BudgetRecord,
} from './envelope/shared-budget.js'
export { QueuePosition } from './envelope/wait-queue.js'
export {
  addSpend,
  maxSpend,
  negated,
  NO_SPEND,
  roundUsd,
  unconfirmed,
  type Charge,
  type Spend,
} from './envelope/spend.js'
export { formatSpend, tokens, unconfirmedNote } from './envelope/spend-text.js'
export { isUnnamedTool, toolObjection, type ToolObjection } from './envelope/tools.js'

/** A validated envelope, with the field names that the journal uses. */
export interface LoadedEnvelope {
  envelope: Envelope
  /** A hash of the content, whatever its layout. */
  envelope_id: string
  /** The absolute path of its file, or null if it was given as an object. */
  envelope_file: string | null
}

/** Reads and checks an envelope, from a file's path or an object. */
export async function loadEnvelope(source: string | Envelope | undefined): Promise<LoadedEnvelope> {
  if (source === undefined || source === '') {
    throw new Refusal('no_envelope', 'nothing runs without an envelope. Give one, as in --envelope envelope.json.')
  }
  if (typeof source !== 'string') return parseEnvelope(source, () => 'envelope', null)

  const document = parseJson(await readText(source), source)
  const loaded = parseEnvelope(document.value, (keys) => document.placeOf(keys), path.resolve(source))
  if (loaded.envelope.prices) await assertTrusted(source)
  return loaded
}

/** The folder that an envelope's paths are relative to. */
export function folderOf({ envelope_file }: Pick<LoadedEnvelope, 'envelope_file'>): string {
  return envelope_file === null ? process.cwd() : path.dirname(envelope_file)
}

function parseEnvelope(
  value: unknown,
  placeOf: (keys: readonly PropertyKey[]) => string,
  envelope_file: string | null,
): LoadedEnvelope {
  const envelope = validate(envelopeSchema, value, { code: 'bad_envelope', placeOf })
  return { envelope, envelope_id: digestOf(envelope).slice(0, 16), envelope_file }
}

/** Anyone who can edit the prices can bypass `max_usd`, so the file's owner and mode are checked. */
async function assertTrusted(file: string): Promise<void> {
  const { uid, mode } = await stat(file)
  const refuse = (why: string): Refusal => new Refusal('untrusted_envelope', `${file}: it sets "prices", so ${why}`)
  if (uid !== 0 && uid !== process.getuid?.()) throw refuse('it must belong to you or to root. Use a copy of your own.')
  if (mode & 0o002) throw refuse('it must not be world-writable. Fix that with chmod o-w.')
}
