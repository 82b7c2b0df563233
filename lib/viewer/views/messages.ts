import type { JournalRecord, LoadedRun, PastStep } from '../../run/index.js'
import type { Message } from '../api-types.js'
import type { Truncator } from './truncator.js'

/** The messages that this step, or one inside it, has received or skipped. */
export function messagesOf({ records, history, read }: LoadedRun, { id }: PastStep, truncator: Truncator): Message[] {
  const isInside = (step = ''): boolean => id === '' || step === id || step.startsWith(`${id}/`)
  const taken = records.filter(isTakenMessage).filter((record) => isInside(record.id))
  return truncator.latest(taken).map((record) => {
    const { id: step = '', at } = record
    const common = { id: String(record.message_id), name: history.get(step)?.name ?? step, step }
    return record.type === 'warn'
      ? { ...common, state: 'skipped', at, value: truncator.value(() => read(record.value)), reason: record.message }
      : { ...common, state: 'received', at, value: truncator.value(() => read(record.output)) }
  })
}

function isTakenMessage(record: JournalRecord): record is Extract<JournalRecord, { type: 'step' | 'warn' }> {
  if (record.message_id === undefined) return false
  if (record.type === 'warn') return record.code === 'bad_message'
  return record.type === 'step' && record.kind === 'receive' && !('error' in record)
}
