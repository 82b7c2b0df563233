import { execFileSync } from 'node:child_process'
import fs from 'node:fs'
import os from 'node:os'
import path from 'node:path'

/** The descriptors of a pipe's two ends. */
interface Pipe {
  read: number
  write: number
}

/**
 * Two real pipes, for a command's output. Node's own are sockets, which Linux cannot open by name, so `>/dev/stderr`
 * fails in a script. Returns none on platforms where sockets work, or if no pipe can be made.
 */
export function outputPipes(): Pipe[] {
  if (process.platform !== 'linux') return []
  const opened: number[] = []
  const open = (file: string, flags: number): number => {
    const descriptor = fs.openSync(file, flags)
    opened.push(descriptor)
    return descriptor
  }
  let folder: string | undefined
  try {
    const made = (folder = fs.mkdtempSync(path.join(os.tmpdir(), 'stepbook-pipes-')))
    const files = ['stdout', 'stderr'].map((name) => path.join(made, name))
    execFileSync('mkfifo', files, { env: { PATH: '/usr/bin:/bin' }, stdio: 'ignore' })
    const { O_RDONLY, O_NONBLOCK, O_WRONLY } = fs.constants
    return files.map((file) => ({ read: open(file, O_RDONLY | O_NONBLOCK), write: open(file, O_WRONLY) }))
  } catch {
    for (const descriptor of opened) fs.closeSync(descriptor)
    return []
  } finally {
    if (folder) fs.rmSync(folder, { recursive: true, force: true })
  }
}
