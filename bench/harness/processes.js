import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { text } from 'node:stream/consumers'

/**
 * All that a child inherits. Keys and proxies stay out, and so does whatever changes how Node starts:
 * NODE_EXTRA_CA_CERTS slows `node -e 0`, which would flatter every ratio to it.
 */
const ENV = { PATH: process.env.PATH, LANGSMITH_TRACING: 'false' }
const HUNG_SECONDS = 600

/** Starts a process that does not outlive this one. It leads a group, so that a traced child dies with its tracer. */
export function launch([command, ...args], cwd) {
  const child = spawn(command, args, { cwd, env: ENV, detached: true, stdio: ['ignore', 'pipe', 'pipe'] })
  const kill = () => {
    if (child.exitCode === null && child.signalCode === null) process.kill(-child.pid, 'SIGKILL')
  }
  child.once('spawn', () => process.prependListener('exit', kill))
  child.once('exit', () => process.off('exit', kill))
  return { child, kill }
}

/** Runs a process to its end, which must be the expected exit code or signal. Returns its output and its lifetime. */
export async function runToEnd(argv, { cwd, ending = 0 } = {}) {
  const began = performance.now()
  const { child, kill } = launch(argv, cwd)
  const watchdog = setTimeout(kill, HUNG_SECONDS * 1000)
  const [stdout, stderr, [code, signal]] = await Promise.all([
    text(child.stdout),
    text(child.stderr),
    once(child, 'exit'),
  ]).finally(() => clearTimeout(watchdog))
  const processMs = performance.now() - began

  if (processMs >= HUNG_SECONDS * 1000) throw new Error(`${argv.join(' ')} did not end in ${HUNG_SECONDS} s.`)
  if ((signal ?? code) !== ending) throw new Error(`${argv.join(' ')} ended with ${signal ?? code}:\n${stderr}`)
  return { stdout, processMs }
}
