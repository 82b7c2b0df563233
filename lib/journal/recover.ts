import fs from 'node:fs'
import path from 'node:path'
import { Refusal } from '../errors.js'
import { parseRecords, type Stamped } from './parse.js'
import { seizeTwins } from './twins.js'

/** A journal as its next owner finds it. */
export interface Recovered {
  records: Stamped[]
  /** The bytes of exactly those records. */
  content: Buffer
  /** Whether a torn last line was dropped. */
  torn: boolean
  /** Earlier owners' twins. They may go once the content is safe elsewhere. */
  leftovers: string[]
}

/** The refusal for a journal that cannot be trusted from this line on. */
export function damaged(file: string, line: number, why: string): Refusal {
  return new Refusal(
    'damaged_journal',
    `${file}: line ${line} is damaged: ${why}. The file was not changed. Restore it from a copy, or cut it off ` +
      `before line ${line} to run again whatever came later.`,
  )
}

/** Shuts out earlier owners and reads the journal, with any commit that reached a twin but whose rename was lost. */
export function recover(file: string, owner: string): Recovered {
  const leftovers = seizeTwins(path.dirname(file), owner)
  const bytes = fs.existsSync(file) ? fs.readFileSync(file) : Buffer.alloc(0)
  const own = parseRecords(bytes)
  if (own.damage) throw damaged(file, own.records.length + 1, own.damage)

  const whole = bytes.subarray(0, own.length)
  let { records } = own
  let content = whole
  for (const twin of leftovers) {
    const candidate = fs.readFileSync(twin)
    if (!candidate.subarray(0, whole.length).equals(whole)) continue
    const start = lacksNewline(whole) ? whole.length + 1 : whole.length
    const extra = parseRecords(candidate.subarray(start), own.records.length)
    if (own.records.length + extra.records.length <= records.length) continue
    records = own.records.concat(extra.records)
    content = candidate.subarray(0, start + extra.length)
  }
  const torn = content.length < bytes.length
  return { records, content: lacksNewline(content) ? Buffer.concat([content, NEWLINE]) : content, torn, leftovers }
}

const NEWLINE = Buffer.from('\n')

function lacksNewline(bytes: Buffer): boolean {
  return bytes.length > 0 && bytes.at(-1) !== NEWLINE[0]
}
