import { execFileSync } from 'node:child_process'
import fs from 'node:fs'

/** The unit of times in /proc, which is the same on every architecture that Node runs on. */
const TICKS_PER_SECOND = 100
/** The flag in /proc of the kernel's own threads, which no command can have started. */
const KERNEL_THREAD = 0x200000

/** A process that is alive. */
export interface Process {
  pid: number
  parent: number
  group: number
  /** The start time. With the pid, it identifies a process even if the pid is reused. */
  started: string
  /** On Linux it includes the children that the process has waited for. */
  cpuSeconds: number
  /** Whether its environment holds this text. */
  envIncludes(text: string): boolean
}

/** The living processes that this user can see: all of them, or those with these pids. */
export function processTable(pids?: readonly number[]): Process[] {
  if (process.platform !== 'linux') return parsePs(ps()).filter(({ pid }) => pids?.includes(pid) ?? true)
  return (pids ?? fs.readdirSync('/proc').map(Number).filter(Number.isInteger)).flatMap(fromProc)
}

/** Reads what `ps()` prints. */
export function parsePs(listing: string): Process[] {
  const rows = listing.matchAll(/^ *(\d+) +(\d+) +(\d+) +[^Z\s]\S* +([\d:.]+) +((?:\S+ +){4}\d{4}) (.*)$/gm)
  return [...rows].map(([, pid, parent, group, time = '', started = '', commandAndEnvironment = '']) => ({
    pid: Number(pid),
    parent: Number(parent),
    group: Number(group),
    started,
    cpuSeconds: time.split(':').reduce((sum, part) => sum * 60 + Number(part), 0),
    envIncludes: (text) => commandAndEnvironment.includes(text),
  }))
}

function ps(): string {
  const columns = 'pid=,ppid=,pgid=,stat=,time=,lstart=,command='
  const env = { LC_ALL: 'C', TZ: 'UTC' }
  return orEmpty(() => execFileSync('/bin/ps', ['-AEww', '-o', columns], { encoding: 'utf8', env, maxBuffer: 2 ** 28 }))
}

function fromProc(pid: number): Process[] {
  const read = (file: string): string => orEmpty(() => fs.readFileSync(`/proc/${pid}/${file}`, 'latin1'))
  const stat = read('stat')
  const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ')
  // A process whose first thread has ended shows as a zombie while its other threads still hold memory and devices.
  if (stat === '' || (fields[0] === 'Z' && Number(fields[17]) <= 1)) return []
  if (Number(fields[6]) & KERNEL_THREAD) return []
  const ticks = fields.slice(11, 15).reduce((sum, field) => sum + Number(field), 0)
  return [
    {
      pid,
      parent: Number(fields[1]),
      group: Number(fields[2]),
      started: fields[19] ?? '',
      cpuSeconds: ticks / TICKS_PER_SECOND,
      envIncludes: (text) => read('environ').includes(text),
    },
  ]
}

/** A process may end while it is being read, or belong to someone else. */
function orEmpty(read: () => string): string {
  try {
    return read()
  } catch {
    return ''
  }
}
