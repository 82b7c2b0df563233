// A rental is a run in the user's config folder. Its input is the intent, and its steps say how far that got.
import fs from 'node:fs'
import path from 'node:path'
import { z } from 'zod'
import { sha256 } from '../../../formats/digest.js'
import { writeDurably } from '../../../journal.js'
import { holderOf, Lock, readLazily, runFolder, runIds, type JournalRecord } from '../../../run/index.js'
import { configFolder } from '../../config-folder.js'
import { MINUTE_MS } from './cost.js'

const intentSchema = z.object({
  id: z.string(),
  /** The name that it has as a target. */
  name: z.string(),
  type: z.string(),
  usdPerHour: z.number(),
  since: z.iso.datetime(),
  deadline: z.iso.datetime(),
  /** Whether it was rented for one run, and ends with it. */
  forRun: z.boolean(),
  selfTerminate: z.boolean(),
  /** The digest of the API key. */
  account: z.string(),
})

const launchedSchema = z.object({ instance: z.string() })
const declinedSchema = z.object({ declined: z.string() })
const hostedRunSchema = z.object({ dir: z.string(), id: z.string() })

export type Intent = z.infer<typeof intentSchema>

/** A run that was handed to a rented machine, and the local folder that holds `runs`. */
export type HostedRun = z.infer<typeof hostedRunSchema>

export interface Rental extends Intent {
  folder: string
  /** When a launch was sent that made an instance, or may have. */
  launchedAt?: number
  instance?: string
  /** Whether its flow is still running, whether the instance was seen running, and whether it became a target. */
  isProvisioning: boolean
  hasBooted: boolean
  isReady: boolean
  /** Whether it is confirmed that nothing of it is billing. */
  hasEnded: boolean
}

export function rentalsDir(): string {
  return path.join(configFolder(), 'rentals')
}

export function rentalFolder(id: string): string {
  return runFolder(rentalsDir(), id)
}

export async function readRental(id: string): Promise<Rental> {
  const folder = rentalFolder(id)
  // Checked first, so that if the flow has stopped, the records that are read next are complete.
  const isProvisioning = fs.existsSync(folder) && holderOf(folder) !== undefined
  const records = await readLazily(folder)
  const outputsOf = (name: string): unknown[] =>
    records.flatMap((record) => (record.type === 'step' && record.name === name ? (record.output ?? []) : []))
  const found = [...outputsOf('launch'), ...outputsOf('find')].map((output) => launchedSchema.safeParse(output).data)
  const launchedAt = launchTime(records)
  return {
    ...intentSchema.parse(records[0]?.input),
    folder,
    launchedAt,
    instance: found.find(Boolean)?.instance,
    isProvisioning,
    hasBooted: outputsOf('boot').length > 0,
    isReady: records.some((record) => record.type === 'end' && record.status === 'completed'),
    hasEnded: hasEnded(id) || (launchedAt === undefined && !isProvisioning),
  }
}

/** The rentals that may be billing. One whose journal cannot be read is still found by its tags. */
export async function openRentals(onDamaged?: (error: unknown) => void): Promise<Rental[]> {
  const ids = runIds(rentalsDir()).filter((id) => !hasEnded(id))
  const rentals = await Promise.all(ids.sort().map((id) => readRental(id).catch((error) => onDamaged?.(error))))
  return rentals.flatMap((rental) => (rental && !rental.hasEnded ? rental : []))
}

export function hasEnded(id: string): boolean {
  return fs.existsSync(path.join(rentalFolder(id), 'ended.json'))
}

export function endTime({ folder }: Rental): number | undefined {
  return fs.statSync(path.join(folder, 'ended.json'), { throwIfNoEntry: false })?.mtimeMs
}

export function markEnded({ folder }: Rental): void {
  writeDurably(path.join(folder, 'ended.json'), `${JSON.stringify({ v: 1, at: new Date().toISOString() })}\n`)
}

/** The command that rents a machine is its `client` for as long as it will end the machine itself. */
type Role = 'client' | 'watchdog'

/** Shows, until it is released or this process dies, that the role is filled. */
export async function takeRole(id: string, role: Role): Promise<Lock> {
  const folder = path.join(rentalFolder(id), role)
  fs.mkdirSync(folder, { recursive: true })
  const lock = await Lock.acquire(folder)
  lock.keepAlive(() => undefined)
  return lock
}

export function isRoleFilled({ folder }: Rental, role: Role): boolean {
  return fs.existsSync(path.join(folder, role)) && holderOf(path.join(folder, role)) !== undefined
}

/** Recorded before a run is handed off, so that the process that ends the rental knows what to fetch. */
export function addHostedRun({ folder }: Rental, run: HostedRun): void {
  const file = path.join(folder, `guest-${sha256(runFolder(run.dir, run.id)).slice(0, 16)}.json`)
  writeDurably(file, `${JSON.stringify({ v: 1, ...run })}\n`)
}

export function hostedRunsOf({ folder }: Rental): HostedRun[] {
  return fs
    .readdirSync(folder)
    .filter((name) => /^guest-\w+\.json$/.test(name))
    .map((name) => hostedRunSchema.parse(JSON.parse(fs.readFileSync(path.join(folder, name), 'utf8'))))
}

export function isOverdue({ deadline }: Pick<Intent, 'deadline'>): boolean {
  return Date.now() >= Date.parse(deadline)
}

/** When runs must stop, to leave time for fetching them: a tenth of the rental early, or at most 15 minutes. */
export function stopRunsAt({ since, deadline }: Pick<Intent, 'since' | 'deadline'>): number {
  const end = Date.parse(deadline)
  return end - Math.min((end - Date.parse(since)) / 10, 15 * MINUTE_MS)
}

/** Only the last launch can have made anything, since one is sent again only when the API has declined it. */
function launchTime(records: readonly JournalRecord[]): number | undefined {
  const start = records.findLast((record) => record.type === 'start' && record.name === 'launch')
  const result = records.find((record) => record.type === 'step' && record.id === start?.id)
  const wasDeclined = declinedSchema.safeParse(result?.output).success
  return start && !wasDeclined ? Date.parse(start.at) : undefined
}
