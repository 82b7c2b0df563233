import { randomBytes } from 'node:crypto'
import fs from 'node:fs'
import path from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { z } from 'zod'
import { writeAtomically } from '../../atomic-write.js'
import { codeOf, Refusal, StepbookError } from '../../errors.js'
import { writeFailure } from '../../journal.js'
import { identityOf, isAlive, type ProcessIdentity } from './process-identity.js'

const CLAIM = /^lock-\w+\.json$/
const HEARTBEAT_SECONDS = 2
const STALE_SECONDS = 30

const identitySchema = z.object({
  pid: z.int().positive(),
  host: z.string(),
  machine: z.string(),
  boot: z.string(),
  namespace: z.string(),
  started: z.string(),
})

/** A process that holds a lock, with the file and the token of its claim. */
export interface Holder extends ProcessIdentity {
  file: string
  token: string
}

/**
 * The sole right to write a run. Each contender puts a claim of its own in the folder, and holds the lock only if it
 * then finds no other that is live. So no two can both think that they cleared a dead owner's claim.
 */
export class Lock {
  readonly token = randomBytes(8).toString('hex')
  private readonly file: string
  /** Whether the owner before this one died without releasing it. */
  wasAbandoned = false
  private heartbeat?: NodeJS.Timeout

  private constructor(private readonly folder: string) {
    this.file = path.join(folder, `lock-${this.token}.json`)
  }

  static async acquire(folder: string): Promise<Lock> {
    const seen = new Set<string>()
    for (;;) {
      const lock = new Lock(folder)
      const rival = lock.contend()
      if (!rival) return lock
      // A contender withdraws and comes back with a new claim. One that stays is the owner's.
      if (seen.has(rival.file)) {
        const who = `process ${rival.pid} on ${rival.host}`
        const wait = isAlive(rival)
          ? ''
          : ` If it is dead, its lock clears ${STALE_SECONDS} s after its last heartbeat.`
        throw new Refusal('locked', `run ${path.basename(folder)} is held by ${who}. Let it end, or stop it.${wait}`)
      }
      seen.add(rival.file)
      await sleep(10 + Math.random() * 40)
    }
  }

  /** Waits for the lock, and does some work under it. The work cannot yield, so a rival is always another process. */
  static async briefly<Result>(folder: string, work: (lock: Lock) => Result): Promise<Result> {
    for (let pauseMs = 2; ; pauseMs = Math.min(pauseMs * 2, 50)) {
      const lock = new Lock(folder)
      try {
        if (!lock.contend()) return work(lock)
      } finally {
        lock.release()
      }
      await sleep(Math.random() * pauseMs)
    }
  }

  /** Starts the heartbeat by which other hosts know that this owner lives. */
  keepAlive(onLost: (error: StepbookError) => void): void {
    this.heartbeat = setInterval(() => {
      fs.utimes(this.file, new Date(), new Date(), (error) => {
        if (error?.code === 'ENOENT' && this.heartbeat) onLost(this.lost())
      })
    }, HEARTBEAT_SECONDS * 1000).unref()
  }

  assertHeld(): void {
    if (!fs.existsSync(this.file)) throw this.lost()
  }

  release(): void {
    clearInterval(this.heartbeat)
    this.heartbeat = undefined
    try {
      fs.rmSync(this.file, { force: true })
    } catch {
      // The folder has become read-only. The claim dies with this process.
    }
  }

  private contend(): Holder | undefined {
    try {
      writeAtomically(this.file, `${JSON.stringify(identityOf(process.pid))}\n`, { fsync: false })
    } catch (error) {
      throw new Refusal('write_failed', writeFailure(this.folder, error).message, { cause: error })
    }
    const others = claimsIn(this.folder).filter((file) => file !== this.file)
    const rival = others.map(liveHolder).find((holder) => holder !== undefined)
    // A claim that is gone by now was a contender's, and one that is still there is a dead owner's.
    this.wasAbandoned = !rival && others.some((file) => fs.existsSync(file))
    for (const file of rival ? [this.file] : others) fs.rmSync(file, { force: true })
    return rival
  }

  private lost(): StepbookError {
    return lockLost(path.basename(this.folder))
  }
}

export function lockLost(run: string): StepbookError {
  return new StepbookError(
    'lock_lost',
    `lost the lock on run ${run}: it was taken over or removed. Nothing more is written.`,
  )
}

/** The live owner of a run's lock, if it has one. */
export function holderOf(folder: string): Holder | undefined {
  return claimsIn(folder)
    .map(liveHolder)
    .find((holder) => holder !== undefined)
}

function claimsIn(folder: string): string[] {
  return fs
    .readdirSync(folder)
    .filter((name) => CLAIM.test(name))
    .map((name) => path.join(folder, name))
}

function liveHolder(file: string): Holder | undefined {
  try {
    const identity = identitySchema.parse(JSON.parse(fs.readFileSync(file, 'utf8')))
    const alive = isAlive(identity) ?? Date.now() - fs.statSync(file).mtimeMs < STALE_SECONDS * 1000
    return alive ? { ...identity, file, token: path.basename(file, '.json').replace('lock-', '') } : undefined
  } catch (error) {
    // A claim appears whole, so one that does not parse is what a power cut left of a dead owner's.
    if (codeOf(error) === 'ENOENT' || error instanceof SyntaxError || error instanceof z.ZodError) return undefined
    throw error
  }
}
