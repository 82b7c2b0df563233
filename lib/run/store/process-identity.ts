import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import os from 'node:os'
import { codeOf } from '../../errors.js'

/** Names a process in a way that survives the reuse of its pid. */
export interface ProcessIdentity {
  pid: number
  host: string
  /** These tell apart hosts and containers that share a name, where the system has them. */
  machine: string
  boot: string
  namespace: string
  /** When the process started, in the system's own terms. */
  started: string
}

export function identityOf(pid: number): ProcessIdentity {
  return { pid, ...thisMachine(), started: startOf(pid) ?? '' }
}

/** Whether a process still lives. Returns nothing if it is elsewhere, where this one cannot see. */
export function isAlive({ pid, host, machine, boot, namespace, started }: ProcessIdentity): boolean | undefined {
  const here = thisMachine()
  if (host !== here.host || machine !== here.machine) return undefined
  if (boot !== here.boot) return machine === '' ? undefined : false
  if (namespace !== here.namespace) return undefined
  try {
    process.kill(pid, 0)
  } catch (error) {
    if (codeOf(error) === 'ESRCH') return false
  }
  const startedNow = startOf(pid)
  return startedNow === undefined ? undefined : startedNow === started
}

function thisMachine(): Omit<ProcessIdentity, 'pid' | 'started'> {
  return {
    host: os.hostname(),
    machine: attempt(() => fs.readFileSync('/etc/machine-id', 'utf8').trim()) ?? '',
    boot: attempt(() => fs.readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim()) ?? '',
    namespace: attempt(() => fs.readlinkSync('/proc/self/ns/pid')) ?? '',
  }
}

/** A process that has died but has not been reaped starts at `zombie`, which matches no record of it. */
function startOf(pid: number): string | undefined {
  return attempt(() => {
    if (process.platform !== 'linux') {
      const env = { ...process.env, LC_ALL: 'C', TZ: 'UTC' }
      const line = execFileSync('ps', ['-o', 'stat=,lstart=', '-p', String(pid)], { encoding: 'utf8', env }).trim()
      return line.startsWith('Z') ? 'zombie' : line.replace(/^\S+\s+/, '')
    }
    const stat = fs.readFileSync(`/proc/${pid}/stat`, 'utf8')
    const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ')
    return fields[0] === 'Z' ? 'zombie' : fields[19]
  })
}

function attempt<Value>(read: () => Value): Value | undefined {
  try {
    return read()
  } catch {
    return undefined
  }
}
