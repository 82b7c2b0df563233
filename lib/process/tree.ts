import { randomBytes } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { processTable, type Process } from './table.js'

const POLL_MS = 20
/** How long to wait for a process to exit after KILL. One that is freeing a GPU can take seconds. */
const KILL_WAIT_SECONDS = 10

/** The name of a variable that one command, and all that it starts, has in its environment. */
export function newMark(): string {
  return `STEPBOOK_COMMAND_${randomBytes(12).toString('hex')}`
}

/** Whether `newMark` could have made this text. */
export function isMark(text: string): boolean {
  return /^STEPBOOK_COMMAND_[0-9a-f]{24}$/.test(text)
}

/**
 * All the processes of one command: those with its mark in their environment, their descendants, and the members of
 * their groups. This finds a child that left the group or cleared its environment, and never an unrelated process that
 * has reused a pid.
 */
export class ProcessTree {
  /** The most CPU time that its processes were seen to have used. */
  cpuSeconds = 0
  private members: Process[] = []

  constructor(
    private readonly mark: string,
    /** The group leader that we spawned. It waits for the other processes, so it is not sent TERM. */
    private readonly leader?: number,
  ) {}

  /** Sends TERM, then KILL to whatever outlives the grace period. Returns the pids that survived both. */
  async end(graceSeconds: number): Promise<number[]> {
    if (this.find().length === 0) return []
    for (const { pid } of this.members) if (pid !== this.leader) send(pid, 'SIGTERM')
    const killAt = performance.now() + graceSeconds * 1000
    while (performance.now() < killAt && this.survivors().length > 0) await sleep(POLL_MS)

    const giveUpAt = performance.now() + KILL_WAIT_SECONDS * 1000
    while (this.find().length > 0 && performance.now() < giveUpAt) {
      for (const { pid } of this.members) send(pid, 'SIGKILL')
      await sleep(POLL_MS)
    }
    return this.members.map(({ pid }) => pid)
  }

  private find(): Process[] {
    const table = processTable().filter(({ pid }) => pid !== process.pid)
    const isRoot = (each: Process): boolean =>
      each.group === this.leader || this.isMember(each) || each.envIncludes(this.mark)
    this.members = withDescendantsAndGroups(table.filter(isRoot), table)
    const used = this.members.reduce((sum, { cpuSeconds }) => sum + cpuSeconds, 0)
    this.cpuSeconds = Math.max(this.cpuSeconds, used)
    return this.members
  }

  private survivors(): Process[] {
    return processTable(this.members.map(({ pid }) => pid)).filter((each) => this.isMember(each))
  }

  private isMember({ pid, started }: Process): boolean {
    return this.members.some((member) => member.pid === pid && member.started === started)
  }
}

/** A command has its own session, so its process groups hold no unrelated processes. */
function withDescendantsAndGroups(roots: readonly Process[], table: readonly Process[]): Process[] {
  const found = new Set(roots)
  for (const { pid, group } of found) {
    for (const other of table) if (other.parent === pid || other.group === group) found.add(other)
  }
  return [...found]
}

/** Sends TERM to a process and its descendants. Other members of its process group are left alone. */
export function terminateWithDescendants(pid: number): void {
  const table = processTable()
  const family = new Set([pid])
  for (const member of family) for (const each of table) if (each.parent === member) family.add(each.pid)
  for (const member of family) send(member, 'SIGTERM')
}

/** Signals a process, if that can be done. */
function send(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal)
  } catch {
    // Either it has gone, or it is another user's and is reported as a survivor.
  }
}
