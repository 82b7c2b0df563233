import fs from 'node:fs'
import path from 'node:path'
import type { Stamped } from './parse.js'
import { haveSamePrefix, chunksOf, JournalReader, readBytes, type Position } from './reader.js'
import { seizeTwins, syncFolder, type Owner } from './twins.js'

/** How far past its last valid line a journal is searched for the zero bytes that a power cut leaves. */
const SEARCHED_BYTES = 4 * 1024 * 1024

/** A journal as its next owner finds it. */
export interface Recovered {
  /** The file that holds the records: the journal, or a twin that got further. */
  source: string
  /** Where the records end in it, counting a last newline that may be missing. */
  end: Position
  /** What had to be dropped from the journal, if anything did. */
  flaw?: 'torn' | 'damaged'
  /** Earlier owners' twins. */
  leftovers: string[]
}

/**
 * Fences off earlier owners and reads the journal, including any commit that reached a twin (see `Twins`) but whose
 * rename was lost. The records are lazy. No content is changed, so a run that is then refused stays as it was.
 */
export async function recover(file: string, owner: string, take: (batch: Stamped[]) => void): Promise<Recovered> {
  const leftovers = seizeTwins(path.dirname(file), owner)
  const own = new JournalReader(file, { lazy: true })
  const stats = fs.statSync(file, { throwIfNoEntry: false })
  if (stats) for await (const batch of own.batches()) take(batch)

  const { size = 0, ino } = stats ?? {}
  // No commit counts until the journal's name is on disk, so without that the twins hold nothing that anyone has seen.
  const others = stats ? leftovers.filter((twin) => fs.statSync(twin).ino !== ino) : []
  let best: Continuation | undefined
  for (const twin of others) {
    const found = await continuationOf(own, twin)
    if (found && found.end.records > (best?.end.records ?? -1)) best = found
  }

  if (own.damage !== undefined) {
    // A twin replaces a damaged journal if it has as many records, or if the damage is a write that was never synced.
    const isCovered =
      best && (best.end.records >= linesIn(file) || readBytes(file, own.position.bytes, SEARCHED_BYTES).includes(0))
    if (!isCovered) own.assertUndamaged()
  } else if (best?.records.length === 0) best = undefined

  if (best) take(best.records)
  const { source = file, end = own.position } = best ?? {}
  return {
    source,
    end,
    flaw: own.damage === undefined ? (end.bytes < size ? 'torn' : undefined) : 'damaged',
    leftovers,
  }
}

function linesIn(file: string): number {
  let lines = 0
  for (const chunk of chunksOf(file)) for (let at = 0; (at = chunk.indexOf('\n', at) + 1);) lines++
  return lines
}

interface Continuation extends Pick<Recovered, 'source' | 'end'> {
  records: Stamped[]
}

/** The records that a twin has beyond the journal's valid lines, if it begins with those lines. */
async function continuationOf(own: JournalReader, twin: string): Promise<Continuation | undefined> {
  if (!(await haveSamePrefix(own.file, twin, own.position.bytes - Number(own.lacksNewline)))) return undefined
  const reader = new JournalReader(twin, { from: own.position })
  const records = [...reader.batchesSync()].flat()
  return { source: twin, end: reader.position, records }
}

/** Makes the journal hold exactly the recovered records, and removes the leftover twins. It needs no free space. */
export async function applyRecovery(file: string, owner: Owner, { source, end, leftovers }: Recovered): Promise<void> {
  if (end.bytes > 0) {
    const handle = await fs.promises.open(source, 'r+')
    try {
      // Otherwise this may be a new owner's file, with more records than were read.
      owner.assertHeld()
      const { size } = await handle.stat()
      if (size > end.bytes) await handle.truncate(end.bytes)
      if (size < end.bytes) await handle.write('\n', size)
      await handle.datasync()
    } finally {
      await handle.close()
    }
  }
  if (leftovers.length === 0) return
  if (source !== file) fs.renameSync(source, file)
  syncFolder(path.dirname(file))
  for (const twin of leftovers) await fs.promises.rm(twin, { force: true })
}
