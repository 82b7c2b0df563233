import { randomBytes } from 'node:crypto'
import { codeOf, Refusal } from '../../errors.js'
import { History, isFinal, latestSettings, type HandoffEntry, type JournalRecord } from '../state/index.js'
import { assertOwnedHere, headerIn, localSettings, type LockedRun, type RunStore } from '../store/index.js'

interface Side {
  store: RunStore
  locked: LockedRun
  records: JournalRecord[]
}

/**
 * Copies a run to another store, with its large values and its inbox. If it has not ended for good, only the copy can
 * continue. The original is marked first, so the run never has two owners, and a copy that is cut off can be repeated.
 */
export async function copyRun(id: string, from: RunStore, to: RunStore): Promise<{ hasMoved: boolean }> {
  if (from.location === to.location) throw new Refusal('usage', `run ${id} is in ${to.location} already.`)
  const source = await lock(from, id)
  try {
    const target = await lock(to, id).catch(async (error: unknown): Promise<Side> => {
      if (codeOf(error) !== 'no_such_run') throw error
      return { store: to, locked: await to.create(id), records: [] }
    })
    return await copy(id, source, target).finally(() => target.locked.release())
  } finally {
    await source.locked.release()
  }
}

async function lock(store: RunStore, id: string): Promise<Side> {
  const records: JournalRecord[] = []
  await store.find(id, { exact: true })
  const locked = await store.open(id, (record) => records.push(record))
  locked.keepAlive(() => undefined)
  return { store, locked, records }
}

async function copy(id: string, source: Side, target: Side): Promise<{ hasMoved: boolean }> {
  const { records } = source
  const last = records.at(-1)
  const wasCutOff = last?.type === 'handoff' && last.store === true && last.target === target.store.location
  if (!wasCutOff || target.records.length > records.length) assertOwnedHere(records, source.locked.folder)
  if (!target.records.every((record, at) => JSON.stringify(record) === JSON.stringify(records[at]))) {
    throw new Refusal('run_exists', `${target.store.location} has another run with the id ${id}.`)
  }

  const hasMoved = !isFinal(new History(records).end?.status)
  const { flow, workspace, dir, model, envelope_file } = wasCutOff
    ? localSettings(headerIn(records, id), records)
    : latestSettings(records)
  const transfer = wasCutOff ? last.transfer : randomBytes(8).toString('hex')
  const arrival: HandoffEntry = {
    type: 'handoff',
    store: true,
    target: null,
    transfer,
    flow,
    workspace,
    dir,
    model,
    envelope_file,
  }
  // A journal that ends with a handoff is owned where its `dir` says, and this one must be owned nowhere.
  const departure = {
    ...arrival,
    at: new Date().toISOString(),
    target: target.store.location,
    dir: '',
  }
  const added = hasMoved && !wasCutOff ? [departure] : []
  if (added.length > 0) await source.locked.appendAll(added)

  // Senders are refused from here on, so the inbox is whole.
  const items = await source.locked.inbox.list()
  for (const item of items) await target.store.inboxOf(id).add(item)
  target.locked.values.copyFrom(source.locked.values)
  const missing = [...records.slice(target.records.length), ...added, ...(hasMoved ? [arrival] : [])]
  if (missing.length > 0) await target.locked.appendAll(missing)
  if (hasMoved) for (const item of items) await source.locked.inbox.remove(item.id)
  return { hasMoved }
}
